"""The errors that users see. Each has a stable code, a cause and a remedy."""

from collections.abc import Iterable
from difflib import get_close_matches


class WatchbillError(Exception):
    """Something that the user can understand and fix. It is shown without a traceback."""

    exit_code = 1

    def __init__(self, code: str, message: str, remedy: str) -> None:
        super().__init__(code, message, remedy)
        self.code = code
        self.message = message
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.message} {self.remedy}".strip()


class BadInput(WatchbillError):
    """A file, argument or name is wrong. Nothing was changed."""

    exit_code = 2


class Refused(WatchbillError):
    """The request is well formed, but policy or the present state does not allow it."""


def suggest(wrong: str, known: Iterable[str]) -> str:
    """A remedy for a misspelt name: the nearest known one, or else a list of them."""
    names = sorted(known)
    if nearest := get_close_matches(wrong[:100].lower(), names, n=1):
        return f"Did you mean {nearest[0]!r}?"
    if not names:
        return "None is defined."
    more = ", ..." if len(names) > 30 else "."
    return f"Choose from: {', '.join(names[:30])}{more}"


def missing_extra(extra: str, purpose: str) -> WatchbillError:
    return WatchbillError(
        "missing-extra",
        f"{purpose} needs the {extra!r} extra, which is not installed.",
        f'Install Watchbill again with that extra. In a clone, run: pip install ".[{extra}]"',
    )
