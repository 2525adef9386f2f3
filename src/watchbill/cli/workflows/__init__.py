"""Commands for briefs and the forge."""
