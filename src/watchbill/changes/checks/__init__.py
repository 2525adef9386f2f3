"""The owner's check, run in a form that the agent could not alter."""
