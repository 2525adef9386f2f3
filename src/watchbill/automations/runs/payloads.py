"""The stored payloads of events. A key's digest outlives its payload, so a replay is still seen."""

from datetime import datetime

import sqlalchemy as sa

from watchbill.automations.tables import run_events, tasks
from watchbill.ledger import Tx


def payload_of(tx: Tx, run_id: str) -> str | None:
    payload: str | None = tx.value(sa.select(run_events.c.payload).filter_by(run_id=run_id))
    return payload


def attach(tx: Tx, run_id: str, payload: str) -> None:
    """Give a payload to a run that no key stands for."""
    row = {"id": run_id, "run_id": run_id, "digest": "", "payload": payload}
    tx.insert(run_events, [row], received_at=tx.now)


def prune(tx: Tx, before: datetime, limit: int) -> int:
    waits = sa.exists().where(tasks.c.id == run_events.c.run_id)
    old = sa.select(run_events.c.id).where(
        run_events.c.payload.is_not(None), run_events.c.received_at < before, ~waits
    )
    emptied = run_events.update().values(payload=None)
    return tx.execute(emptied.where(run_events.c.id.in_(old.limit(limit)))).rowcount
