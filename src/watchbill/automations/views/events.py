"""An automation's waiting events, and how its sources stand."""

from collections.abc import Iterator
from datetime import datetime

import sqlalchemy as sa

from watchbill.automations.definitions import applied
from watchbill.automations.definitions.applied import Automation
from watchbill.automations.events import sources
from watchbill.automations.receipts import Wait
from watchbill.automations.runs import tasks
from watchbill.automations.states import AutomationState, SourceKind, TaskState
from watchbill.automations.tables import run_events
from watchbill.automations.tables import tasks as task_table
from watchbill.automations.views.reasons import Reason
from watchbill.base.findings import MAX_OF_A_KIND, Finding
from watchbill.base.phrases import count
from watchbill.base.records import Record
from watchbill.ledger import Tx

MOST_EXPLAINED = 20


class WaitingEvent(Record):
    seq: int
    """Rises with the order in which they will run."""
    run_id: str
    name: str
    """Untrusted, since the sender chose a part of it."""
    received_at: datetime
    waits_for: Wait | None
    """What the scheduler last found in its way. Only the first in line has it."""


def waiting(tx: Tx, automation_id: str, limit: int | None, *, after: int = 0) -> list[WaitingEvent]:
    """Its events that have not begun, in the order in which they will run."""
    query = (
        sa.select(task_table.c.seq, *run_events.c["run_id", "name", "received_at", "waits_for"])
        .join(run_events, run_events.c.run_id == task_table.c.id)
        .where(tasks.IS_AN_EVENT, task_table.c.automation_id == automation_id)
        .where(task_table.c.state == TaskState.QUEUED, task_table.c.seq > after)
        .order_by(task_table.c.seq)
    )
    return [WaitingEvent(**row._mapping) for row in tx.rows(query.limit(limit))]


def findings(tx: Tx) -> Iterator[Finding]:
    """Any other obstacle is a finding of its own."""
    for name, leader in sources.orphans(tx, MAX_OF_A_KIND):
        message = f"{name} runs after {leader}, which is deleted."
        remedy = "Change `after` in its file, and apply it again."
        yield Finding(code="after-deleted", subject=name, message=message, remedy=remedy)
    firsts = (
        sa.select(task_table.c.automation_id, run_events.c.waits_for)
        .join(run_events, run_events.c.run_id == task_table.c.id)
        .where(tasks.IS_AN_EVENT, run_events.c.waits_for.is_not(None))
    )
    for name, wait in [row for row in tx.rows(firsts) if row.waits_for.until][:MAX_OF_A_KIND]:
        message = f"{name} has events waiting. {wait.message}"
        yield Finding(
            code="events-waiting",
            subject=name,
            message=message,
            remedy=wait.remedy,
            needs_owner=False,
        )


def explain(tx: Tx, automation: Automation) -> Iterator[Reason]:
    yield from _sources(tx, automation)
    events = waiting(tx, automation.id, None)
    if not events:
        return
    if (wait := events[0].waits_for) and wait.message:
        yield Reason(code=wait.code, message=wait.message, remedy=wait.remedy)
    more = f" `watchbill history {automation.id} --limit N` lists them all."
    yield Reason(
        code="events-waiting",
        message=f"It has {count(len(events), 'event')} waiting, to run in order.",
        remedy=f"To drop one: watchbill cancel RUN.{more * (len(events) > MOST_EXPLAINED)}",
    )
    for event in events[:MOST_EXPLAINED]:
        message = f"Run {event.run_id[:8]} waits: {' '.join(event.name.split())}"
        yield Reason(code="event-waiting", message=message, at=event.received_at)


def _sources(tx: Tx, automation: Automation) -> Iterator[Reason]:
    for source in sources.of_automations(tx, [automation.id]):
        if source.problem:
            code = sources.failure_code(source.kind)
            yield Reason(code=code, message=source.problem, at=source.checked_at)
        elif source.kind is SourceKind.POLL and source.noted_at is None:
            message = "It has not polled yet. The first poll only takes note of what exists."
            yield Reason(code="not-polled", message=message)
        elif source.kind is SourceKind.POLL:
            yield Reason(code="polled", message="Its last poll worked.", at=source.checked_at)
        elif source.kind is SourceKind.AFTER:
            state = applied.by_id(tx, [source.subject])[source.subject].state
            if state is not AutomationState.ACTIVE:
                message = f"It runs after {source.subject}, which is {state}."
                yield Reason(code="after-stopped", message=message)
