"""From what a user names to the inputs that a workflow sees."""
