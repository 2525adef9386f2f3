"""A runbook's workspace, and the reports and copies that are written into it."""
