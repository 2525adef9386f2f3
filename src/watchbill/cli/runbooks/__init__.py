"""Commands for runbooks."""
