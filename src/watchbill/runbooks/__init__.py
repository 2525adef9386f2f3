"""Runbooks: an approved contract for one long task, with its revisions and evidence.

This module imports nothing, because the hook loads `guard/` through it before every tool call.
"""
