"""What an agent or the owner can do to a runbook."""
