"""`watchbill-hook`: turns what Claude Code and Codex send into questions for the guard.

Like the guard, it imports little, because it starts afresh before every tool call.
"""
