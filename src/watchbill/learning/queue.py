"""The queue that turns verdicts into episodes.

A row is taken by its run's exact id, and worked on in a savepoint of its own, so a bad one holds up
nothing else. A row with no `due_at` is a dead letter.
"""

import logging
from datetime import datetime, timedelta
from enum import StrEnum

import sqlalchemy as sa

from watchbill.automations.definitions.applied import Scope
from watchbill.automations.write_context import WriteContext
from watchbill.base.errors import Refused
from watchbill.base.records import Record
from watchbill.learning import episodes
from watchbill.learning.guidance import candidates
from watchbill.learning.promotion import suggestions
from watchbill.learning.tables import in_scope, judgements, verdict_queue
from watchbill.ledger import Tx

logger = logging.getLogger(__name__)

MAX_ATTEMPTS = 5
FIRST_BACKOFF = timedelta(seconds=30)
BATCH = 50


class Outcome(StrEnum):
    PROJECTED = "projected"
    DEFERRED = "deferred"
    DEAD = "dead-letter"
    ABSENT = "absent"


class Queued(Record):
    run_id: str
    queued_at: datetime
    attempts: int
    due_at: datetime | None
    error: str | None


def put(tx: Tx, run_id: str) -> None:
    """Queue a run's newest verdict, in place of any that is still waiting."""
    tx.put(verdict_queue, {"run_id": run_id, "queued_at": tx.now, "attempts": 0, "due_at": tx.now})


def find(tx: Tx, run_id: str) -> Queued | None:
    row = tx.row(verdict_queue.select().filter_by(run_id=run_id))
    return Queued(**row._mapping) if row else None


def due(tx: Tx, limit: int, scope: Scope | None = None) -> list[str]:
    """The runs whose turn has come, longest due first."""
    columns = verdict_queue.c
    query = sa.select(columns.run_id).where(columns.due_at <= tx.now)
    if scope:
        query = query.join(judgements, judgements.c.run_id == columns.run_id)
        query = query.where(in_scope(judgements, scope))
    oldest = query.order_by(columns.due_at, columns.run_id).limit(limit)
    return [row.run_id for row in tx.rows(oldest)]


def dead_letters(tx: Tx, limit: int) -> list[Queued]:
    query = verdict_queue.select().where(verdict_queue.c.due_at.is_(None))
    oldest = query.order_by(verdict_queue.c.queued_at, verdict_queue.c.run_id).limit(limit)
    return [Queued(**row._mapping) for row in tx.rows(oldest)]


def drain(ctx: WriteContext) -> None:
    for run_id in due(ctx.tx, BATCH):
        work_on(ctx, run_id)


def work_on(ctx: WriteContext, run_id: str) -> Outcome:
    tx = ctx.tx
    queued = find(tx, run_id)
    if queued is None:
        return Outcome.ABSENT
    try:
        with tx.savepoint():
            episode = episodes.project(tx, run_id)
            candidates.announce(ctx, episode)
            suggestions.announce(ctx, episode)
    except Refused as error:
        return _defer(tx, queued, error.code)
    except Exception as error:  # Only its class is kept, because its text may quote the row.
        return _defer(tx, queued, type(error).__name__)
    discard(tx, run_id)
    return Outcome.PROJECTED


def discard(tx: Tx, run_id: str) -> None:
    tx.execute(verdict_queue.delete().filter_by(run_id=run_id))


def _defer(tx: Tx, queued: Queued, error: str) -> Outcome:
    logger.warning("Cannot learn from the verdict on %s: %s", queued.run_id[:8], error)
    attempts = queued.attempts + 1
    due_at = tx.now + FIRST_BACKOFF * 2**queued.attempts if attempts < MAX_ATTEMPTS else None
    this_row = verdict_queue.update().filter_by(run_id=queued.run_id)
    tx.exactly(this_row, [{"attempts": attempts, "due_at": due_at, "error": error}])
    return Outcome.DEFERRED if due_at else Outcome.DEAD
