"""The emergency stop. It is a row in the ledger, so it outlives every process.

The ledger may be locked or away just when a halt is wanted. So a halt begins as a request, a file
in the home, which stops the work of this machine. Whoever next gets the lock makes it the row.
"""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from watchbill.base.errors import Refused
from watchbill.base.files import PRIVATE, write_file
from watchbill.base.home import Home
from watchbill.ledger import Query, Tx
from watchbill.ledger.schema import Moment, Prose, metadata, required
from watchbill.policy import audit

halt = sa.Table(
    "halt",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    required("since", Moment),
    required("reason", Prose),
    sa.CheckConstraint("id = 1", name="one_row"),
)
_STANDING = Query(sa.select(halt.c.since, halt.c.reason))


@dataclass(frozen=True)
class Halt:
    since: datetime
    reason: str
    unrecorded: str | None = None
    """Why the ledger does not have it yet. It is in force all the same."""


def request(home: Home, reason: str) -> bool:
    """False if the request could not be written, as on a full disk."""
    with suppress(OSError):
        write_file(home.halt_request_file, reason.encode(errors="replace"), mode=PRIVATE)
        return True
    return False


def requested(home: Home) -> str | None:
    """The reason that was given with a request, if there is one."""
    with suppress(FileNotFoundError):
        return home.halt_request_file.read_bytes().decode(errors="replace")
    return None


def forget_request(home: Home) -> None:
    home.halt_request_file.unlink(missing_ok=True)


def current(tx: Tx) -> Halt | None:
    rows = tx.fetch(_STANDING)
    return Halt(*rows[0]) if rows else None


def engage(tx: Tx, reason: str) -> Halt:
    if standing := current(tx):
        return standing
    tx.insert(halt, [{"id": 1, "since": tx.now, "reason": reason}])
    audit.record(tx, [audit.Event(audit.OWNER, "halt", "everything", "done", reason)])
    return Halt(tx.now, reason)


def lift(tx: Tx) -> bool:
    """End the halt, and say whether there was one."""
    lifted = bool(tx.execute(halt.delete()).rowcount)
    if lifted:
        audit.record(tx, [audit.Event(audit.OWNER, "unhalt", "everything", "done")])
    return lifted


def require_lifted(tx: Tx) -> None:
    if current(tx):
        raise Refused("halted", "Watchbill is halted.", "Run `watchbill unhalt` when it is safe.")
