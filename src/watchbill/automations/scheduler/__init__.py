"""The loop that keeps the schedules, and the work that one process has in hand."""
