"""What the health report says about the queue of verdicts."""

from collections.abc import Iterator
from datetime import datetime, timedelta

import sqlalchemy as sa

from watchbill.base.findings import MAX_OF_A_KIND, Finding
from watchbill.base.phrases import count
from watchbill.base.records import Record
from watchbill.learning import queue
from watchbill.learning.tables import verdict_queue
from watchbill.ledger import Tx

LONG_WAIT = timedelta(hours=1)
BACKLOG = "verdict-backlog"
DEAD_LETTER = "verdict-dead-letter"


class VerdictBacklog(Record):
    waiting: int
    oldest_at: datetime | None
    dead: int


def examine(tx: Tx) -> tuple[VerdictBacklog, list[Finding]]:
    is_waiting = verdict_queue.c.due_at.is_not(None)
    tally = sa.select(
        sa.func.count().filter(is_waiting),
        sa.func.min(verdict_queue.c.queued_at).filter(is_waiting),
        sa.func.count().filter(~is_waiting),
    )
    waiting, oldest_at, dead = tx.rows(tally)[0]
    backlog = VerdictBacklog(waiting=waiting, oldest_at=oldest_at, dead=dead)
    return backlog, list(_findings(tx, backlog))


def _findings(tx: Tx, backlog: VerdictBacklog) -> Iterator[Finding]:
    if backlog.oldest_at:
        yield Finding(
            code=BACKLOG,
            message=f"Learning has yet to take in {count(backlog.waiting, 'verdict')}.",
            remedy="The daemon does that, while `watchbill serve` is running.",
            needs_owner=tx.now - backlog.oldest_at > LONG_WAIT,
        )
    for letter in queue.dead_letters(tx, MAX_OF_A_KIND) if backlog.dead else ():
        run = letter.run_id[:8]
        yield Finding(
            code=DEAD_LETTER,
            subject=letter.run_id,
            message=f"Learning from the verdict on the run {run} was given up: {letter.error}.",
            remedy="Apply its automation's file again and repeat the verdict, or let it go:"
            f" watchbill verdict {run} withdraw",
        )
