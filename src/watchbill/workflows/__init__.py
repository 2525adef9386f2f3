"""Workflows: fixed programs of agent calls and checks, and the records of their runs."""

from watchbill.workflows.kernel.quotes import locate_quote

__all__ = ["locate_quote"]
