"""Read-only answers about automations, for the commands and the console."""
