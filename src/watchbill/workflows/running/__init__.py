"""One run of a workflow, from its start to its end."""
