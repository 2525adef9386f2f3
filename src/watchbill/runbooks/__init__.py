"""Runbooks: an approved contract for one long task, with its revisions and evidence.

Each operation takes a `handle.RunbookHandle` and answers with a `status.Status`. In order of use,
they are in `start`, `checkpoints`, `pauses`, `resumes`, `finishing` and `endings`.

This module imports nothing, because the hook loads `guard/` through it before every tool call.
"""
