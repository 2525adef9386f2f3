"""The append-only record of each decision that grants, denies or changes authority."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from watchbill.ledger import Tx
from watchbill.ledger.schema import Moment, Prose, Serial, metadata, required

audit = sa.Table(
    "audit",
    metadata,
    sa.Column("seq", Serial, primary_key=True),
    required("at", Moment),
    required("actor", Prose),
    required("action", sa.Text),
    required("target", Prose),
    required("outcome", sa.Text),
    required("detail", Prose),
)

OWNER = "owner"


class Event(NamedTuple):
    """Names, ids, codes and a call's redacted arguments: never a prompt, an output or a secret."""

    actor: str
    action: str
    target: str
    outcome: str
    detail: str = ""


@dataclass(frozen=True)
class AuditEntry:
    seq: int
    at: datetime
    actor: str
    action: str
    target: str
    outcome: str
    detail: str


def record(tx: Tx, events: Sequence[Event]) -> None:
    rows = [
        {"actor": actor, "action": action, "target": target, "outcome": outcome, "detail": detail}
        for actor, action, target, outcome, detail in events
    ]
    tx.insert(audit, rows, at=tx.now)


def began_at(tx: Tx) -> datetime | None:
    first = tx.row(sa.select(audit.c.at).order_by(audit.c.seq).limit(1))
    return first.at if first else None


def entries(tx: Tx, limit: int, *, after: int | None = None) -> list[AuditEntry]:
    """Newest first, going on after the entry with the number `after`."""
    query = audit.select().order_by(audit.c.seq.desc()).limit(limit)
    if after is not None:
        query = query.where(audit.c.seq < after)
    return [AuditEntry(*row) for row in tx.rows(query)]
