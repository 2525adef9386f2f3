"""The log of a command, which goes to standard error."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from watchbill.cli.output import inert


class _Inert(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return inert(super().format(record))


@contextmanager
def logging_to_stderr() -> Iterator[None]:
    """Show Watchbill's warnings. Libraries' logs stay out, since they may quote addresses."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Inert("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logger = logging.getLogger("watchbill")
    level = logger.level
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
