"""Commands for messages, decisions and oversight."""
