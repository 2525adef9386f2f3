"""The executors for an automation's own kinds of work."""
