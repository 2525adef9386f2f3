"""Keeping addresses out of the log. They often hold a token, and the libraries log them."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_LIBRARIES = ("httpx2", "httpcore2", "apprise", "urllib3", "requests_oauthlib", "oauthlib")

Complaints = list[BaseException | None]
"""For each warning that was dropped, the exception that its writer was handling, if any."""

_complaints: ContextVar[Complaints | None] = ContextVar("complaints", default=None)


@contextmanager
def muted() -> Iterator[Complaints]:
    """Drop what the libraries imported so far log from this thread, and from no other.

    A program that embeds Watchbill therefore keeps the logs of its own requests.
    """
    for name, logger in logging.root.manager.loggerDict.copy().items():
        if isinstance(logger, logging.Logger) and name.partition(".")[0] in _LIBRARIES:
            logger.addFilter(_may_be_logged)
    complaints: Complaints = []
    token = _complaints.set(complaints)
    try:
        yield complaints
    finally:
        _complaints.reset(token)


def _may_be_logged(record: logging.LogRecord) -> bool:
    complaints = _complaints.get()
    if complaints is not None and record.levelno >= logging.WARNING:
        complaints.append(sys.exception())
    return complaints is None
