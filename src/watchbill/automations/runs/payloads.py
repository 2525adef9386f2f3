"""What is stored of a run's event. Its key outlives its payload, so a replay is still seen."""

from collections.abc import Collection, Iterable
from datetime import datetime

import sqlalchemy as sa

from watchbill.automations.receipts import Wait
from watchbill.automations.tables import run_events, tasks
from watchbill.ledger import Tx


def payload_of(tx: Tx, run_id: str) -> str | None:
    payload: str | None = tx.value(sa.select(run_events.c.payload).filter_by(run_id=run_id))
    return payload


def names_of(tx: Tx, run_ids: Iterable[str]) -> dict[str, str]:
    query = sa.select(run_events.c.run_id, run_events.c.name)
    return {row.run_id: row.name for row in tx.rows_for(query, run_events.c.run_id, run_ids)}


def note_wait(tx: Tx, run_id: str, wait: Wait | None) -> bool:
    """Record what is in an event's way, and say whether that is news."""
    if tx.value(sa.select(run_events.c.waits_for).filter_by(run_id=run_id)) == wait:
        return False
    tx.execute(run_events.update().filter_by(run_id=run_id).values(waits_for=wait))
    return True


def attach(tx: Tx, run_id: str, payload: str) -> None:
    """Give a payload to a run that no key stands for."""
    row = {"id": run_id, "run_id": run_id, "name": "goal", "digest": "", "payload": payload}
    tx.insert(run_events, [row], received_at=tx.now)


def prune(tx: Tx, before: datetime, limit: int, *, but: Collection[str]) -> int:
    waits = sa.exists().where(tasks.c.id == run_events.c.run_id) | run_events.c.run_id.in_(but)
    old = sa.select(run_events.c.id).where(
        run_events.c.payload.is_not(None), run_events.c.received_at < before, ~waits
    )
    emptied = run_events.update().values(payload=None)
    return tx.execute(emptied.where(run_events.c.id.in_(old.limit(limit)))).rowcount
