"""What a runbook is, and the rules that need no ledger."""
