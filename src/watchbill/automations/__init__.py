"""Automations: from a definition, through occurrence, task and attempt, to an immutable run."""
