"""The guard: what a host's agent may do while a runbook stands, whichever host it is.

It runs in a new process before every tool call, so its allow path imports only a little of the
standard library. That rules out `typing`, `dataclasses`, `pathlib` and `re` there: together they
would cost more than all the rest.
"""
