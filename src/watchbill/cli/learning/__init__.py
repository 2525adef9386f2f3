"""Commands for learning and recovery."""
