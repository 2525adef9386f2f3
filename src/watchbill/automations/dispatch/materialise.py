"""Turning due slots into occurrences, in the transaction that advances their schedules."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from watchbill.automations.definitions import applied
from watchbill.automations.definitions.applied import SchedulePosition
from watchbill.automations.definitions.definition import Definition
from watchbill.automations.dispatch import occurrences
from watchbill.automations.dispatch.occurrences import Arrival, Gap, occurrence_id
from watchbill.automations.incidents import incidents
from watchbill.automations.states import Skip, Trigger
from watchbill.automations.tables import automations
from watchbill.automations.write_context import WriteContext
from watchbill.ledger import Tx, constant
from watchbill.ledger.driver import Values
from watchbill.policy import halt
from watchbill.schedule import Misfire, Missed, Timetable, catch_up, missed_between

_ADVANCE = constant(automations.update().where(automations.c.id == sa.bindparam("this")))


class Materialised(NamedTuple):
    automations: Sequence[SchedulePosition]
    """Those that were due, as they stood before."""
    left_some: bool


def materialise(ctx: WriteContext, until: datetime) -> Materialised:
    """Make at most `max_catch_up` occurrences of the slots due by `until`."""
    tx, settings = ctx.tx, ctx.config.scheduler
    due = applied.due(tx, until, settings.max_catch_up)
    if not due:
        return Materialised(due, left_some=False)
    halted = halt.current(tx) is not None
    arrivals: list[Arrival] = []
    gaps: list[Gap] = []
    cursors = []
    for automation in due:
        room = settings.max_catch_up - len(arrivals)
        if room <= 0:
            break
        definition, timetable = automation.definition, automation.timetable()
        if definition is None or timetable is None or automation.next_slot is None:
            set_aside(ctx, automation.id)
            continue
        if halted or not ctx.wiring.executor_for(definition).is_available(definition):
            if not halted:
                incidents.report_unavailable(ctx, definition, automation.digest, "materialise")
            write_off(ctx, [automation], until, Skip.HALTED if halted else Skip.UNAVAILABLE)
            continue
        found = catch_up(
            timetable,
            automation.next_slot,
            until,
            policy=definition.misfire if _is_active_hour(definition, until) else Misfire.SKIP,
            grace=settings.misfire_grace,
            replay_limit=definition.replay_limit,
            room=room,
        )
        arrivals += [
            Arrival(
                id=occurrence_id(automation.id, Trigger.SCHEDULE, slot.at),
                automation_id=automation.id,
                trigger=Trigger.SCHEDULE,
                scheduled_at=slot.at,
                overlap=definition.overlap,
                keeps_place=slot.late and definition.misfire is Misfire.BOUNDED_REPLAY,
            )
            for slot in found.slots
        ]
        if found.missed:
            gaps.append(Gap(automation.id, found.missed, Skip.MISFIRE))
        last = found.slots[-1].at if found.slots else found.missed and found.missed.last
        cursors.append(
            {"this": automation.id, "last_slot": last, **cursor(timetable, found.next_slot)}
        )
    occurrences.record_gaps(tx, gaps)
    occurrences.enqueue(ctx, arrivals)
    advance(tx, cursors)
    return Materialised(due, left_some=settings.max_catch_up in (len(due), len(arrivals)))


def advance(tx: Tx, cursors: Sequence[Values]) -> None:
    tx.exactly(_ADVANCE, cursors)


def _is_active_hour(definition: Definition, moment: datetime) -> bool:
    return definition.schedule is None or definition.schedule.is_active_at(moment)


def cursor(timetable: Timetable | None, next_slot: datetime | None) -> dict[str, datetime | None]:
    """The columns that say where a schedule stands."""
    due_at = next_slot + timetable.delay if timetable and next_slot else None
    return {"next_slot": next_slot, "due_at": due_at}


def owed(automation: SchedulePosition, until: datetime) -> Missed | None:
    """The slots that were due by `until` and are not yet accounted for."""
    timetable = automation.timetable()
    if timetable is None or automation.next_slot is None:
        return None
    return missed_between(timetable, automation.next_slot, until - timetable.delay)


def write_off(
    ctx: WriteContext, due: Sequence[SchedulePosition], until: datetime, reason: Skip
) -> None:
    """Record all slots due by `until` as skipped, and move each schedule past them."""
    gaps, cursors = [], []
    for automation in due:
        if (missed := owed(automation, until)) and (timetable := automation.timetable()):
            gaps.append(Gap(automation.id, missed, reason))
            moved = cursor(timetable, timetable.next_after(missed.last))
            cursors.append({"this": automation.id, "last_slot": missed.last, **moved})
    occurrences.record_gaps(ctx.tx, gaps)
    advance(ctx.tx, cursors)


def set_aside(ctx: WriteContext, automation_id: str) -> None:
    """Stop scheduling an automation whose definition cannot be read, and tell the owner."""
    advance(ctx.tx, [{"this": automation_id, "due_at": None}])
    incidents.report_unreadable(ctx, applied.by_id(ctx.tx, [automation_id])[automation_id])
