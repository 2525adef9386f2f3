"""The emergency stop. It is a row in the ledger, so it outlives every process."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from watchbill.base.errors import Refused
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
