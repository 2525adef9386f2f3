"""Leave AI agents working unattended, and know what each was allowed to do and did."""
