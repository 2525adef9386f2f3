"""Putting the schedules and the queue right when duty resumes after a jump in time."""

from datetime import datetime, timedelta

import sqlalchemy as sa

from watchbill.automations.definitions import applied
from watchbill.automations.dispatch import outcomes
from watchbill.automations.dispatch.materialise import advance, cursor
from watchbill.automations.runs import tasks
from watchbill.automations.states import Skip, TaskState, Trigger
from watchbill.automations.tables import automations
from watchbill.automations.tables import tasks as table
from watchbill.automations.write_context import WriteContext
from watchbill.schedule import Misfire

WRONG_CLOCK = timedelta(days=1)
"""A clock that goes back further than this had been wrong, and is not waited for."""


def resume(ctx: WriteContext, last_on_duty: datetime | None) -> None:
    if last_on_duty is None:
        return
    away = ctx.tx.now - last_on_duty
    if away > ctx.config.scheduler.misfire_grace:
        _apply_misfire_to_queue(ctx)
    elif away < -WRONG_CLOCK:
        _rewind(ctx)


def _apply_misfire_to_queue(ctx: WriteContext) -> None:
    """A slot that waited out an outage in the queue is as late as one that is only now found."""
    tx = ctx.tx
    untried = (table.c.state == TaskState.QUEUED, table.c.attempts == 0, table.c.put_off.is_(None))
    stale = tasks.where(tx, *untried, table.c.trigger == Trigger.SCHEDULE)
    owners = applied.by_id(tx, (task.automation_id for task in stale))
    missed, replayed = [], []
    for task in stale:
        automation = owners[task.automation_id]
        policy = automation.definition.misfire if automation.definition else None
        has_successor = automation.due_at is not None and automation.due_at <= tx.now
        if policy is Misfire.BOUNDED_REPLAY:
            replayed.append(tasks.fence(task))
        elif policy is Misfire.SKIP or has_successor:
            missed.append((task, Skip.MISFIRE))
    outcomes.drop(ctx, missed)
    tx.exactly(table.update().where(tasks.THIS_CLAIM).values(keeps_place=True), replayed)


def _rewind(ctx: WriteContext) -> None:
    """Schedule from now again. A slot that has run keeps its id, so it cannot run twice."""
    tx = ctx.tx
    ahead = sa.select(automations.c.id).where(
        automations.c.last_slot > tx.now, automations.c.due_at.is_not(None)
    )
    cursors = []
    for automation in applied.by_id(tx, tx.execute(ahead).scalars().all()).values():
        if timetable := automation.timetable():
            position = cursor(timetable, timetable.next_after(tx.now))
            cursors.append({"this": automation.id, "last_slot": None, **position})
    advance(tx, cursors)
    tx.execute(table.update().where(table.c.not_before > tx.now).values(not_before=tx.now))
