"""The ways in which a ledger can be out of reach."""

from watchbill.base.errors import WatchbillError


class LedgerUnavailable(WatchbillError):
    """The database could not be reached, locked or written. The step may be tried again."""


class LedgerLost(LedgerUnavailable):
    """What this process has open is no longer the home's ledger, so waiting does not help."""


def unavailable(cause: str, *, on_server: bool = False) -> LedgerUnavailable:
    advice = (
        "that PostgreSQL is up, that the database exists and its user owns it, and ~/.pgpass"
        if on_server
        else "free disk space and other programs that have the database open, or restore a backup"
    )
    remedy = f"Try again. If it persists, check {advice}."
    return LedgerUnavailable("ledger-unavailable", f"The ledger cannot be used: {cause}.", remedy)


def lost(cause: str) -> LedgerLost:
    message = f"This process no longer has the home's ledger, and stops its work: {cause}."
    remedy = "Start it again. Put a ledger in place with `watchbill restore`, never with cp or mv."
    return LedgerLost("ledger-lost", message, remedy)
