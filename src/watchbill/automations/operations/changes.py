"""Applying, pausing, resuming and deleting. Each is a compare-and-swap on the version.

A schedule never moves without accounting for the slots that it leaves behind.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from enum import StrEnum
from pathlib import Path

import sqlalchemy as sa

from watchbill.automations.definitions import applied, file_links
from watchbill.automations.definitions import store as definitions
from watchbill.automations.definitions.applied import Automation
from watchbill.automations.definitions.definition import Sealed
from watchbill.automations.dispatch import occurrences, outcomes
from watchbill.automations.dispatch.materialise import cursor, owed, write_off
from watchbill.automations.dispatch.occurrences import Gap
from watchbill.automations.events import sources
from watchbill.automations.incidents import incidents
from watchbill.automations.runs import tasks
from watchbill.automations.states import AUTOMATION, AutomationState, Mode, Skip, TaskState
from watchbill.automations.tables import automations
from watchbill.automations.views.explanations import how_to_change
from watchbill.automations.write_context import WriteContext
from watchbill.base.cancel import CancelReason
from watchbill.base.errors import BadInput, Refused
from watchbill.config.policy import Initiator, SubjectKind
from watchbill.policy import audit, grants
from watchbill.policy.rules import Subject
from watchbill.schedule import Timetable

_INSTANT = timedelta(microseconds=1)
_THIS_VERSION = sa.and_(
    automations.c.id == sa.bindparam("this"), automations.c.version == sa.bindparam("expected")
)


class Effect(StrEnum):
    CREATED = "created"
    UPDATED = "updated"
    UNCHANGED = "unchanged"
    DELETED = "deleted"


class ScheduleIsOver(BadInput):
    def __init__(self, automation_id: str) -> None:
        super().__init__(
            "schedule-is-over",
            f"The schedule of {automation_id!r} has no time left to run at.",
            "Give it a time in the future, or use `watchbill run` to run it now.",
        )
        self.automation_id = automation_id


def apply(
    ctx: WriteContext, batch: Sequence[Sealed], actor: str, system_owner: str | None = None
) -> list[Effect]:
    """Make these the present definitions, and grant each exactly what it lists."""
    tx = ctx.tx
    stored = applied.by_id(tx, (sealed.definition.id for sealed in batch))
    effects, changed, inserts, updates = [], [], [], []
    for sealed in batch:
        before = stored.get(sealed.definition.id)
        live = before if before and before.state is not AutomationState.DELETED else None
        if live:
            require_owned_by(live, system_owner)
        if live and live.is_defined_as(sealed) and not _is_set_aside(live):
            effects.append(Effect.UNCHANGED)
            continue
        effects.append(Effect.UPDATED if live else Effect.CREATED)
        changed.append(sealed)
        row = _row(ctx, sealed, before, live) | {"system_owner": system_owner}
        if before:
            updates.append(row | {"this": before.id, "expected": before.version})
        else:
            inserts.append(row | {"id": sealed.definition.id})

    definitions.save(tx, changed)
    tx.insert(automations, inserts)
    tx.exactly(automations.update().where(_THIS_VERSION), updates)
    sources.follow(ctx, [sealed.definition for sealed in changed])
    tasks.stop_putting_off(
        tx, [each.definition.id for each in changed if each.definition.id in stored]
    )
    both = (Initiator.FOREGROUND, Initiator.BACKGROUND)
    grants.give(tx, [sealed.definition.grant(*both) for sealed in changed], actor)
    events = [
        audit.Event(actor, "apply", str(sealed.definition.subject), "done", sealed.digest)
        for sealed in changed
    ]
    audit.record(tx, events)
    return effects


def record_files(ctx: WriteContext, files: Mapping[str, Path | None]) -> None:
    """Note where each came from. A file that has only moved is no change of its automation."""
    update = automations.update().where(automations.c.id == sa.bindparam("this"))
    ctx.tx.each(update, [{"this": id, "file": file and str(file)} for id, file in files.items()])


def require_turned_on(automation: Automation, mode: Mode) -> None:
    """The owner may run a paused automation of their own, but not one that Watchbill keeps off."""
    is_off = automation.state is AutomationState.PAUSED and mode is Mode.PRODUCTION
    if is_off and automation.system_owner:
        message = f"{automation.id} is turned off, so it did not run."
        raise Refused("turned-off", message, how_to_change(automation.system_owner))


def set_state(
    ctx: WriteContext, automation: Automation, state: AutomationState, actor: str
) -> None:
    """Pause, resume or delete. Asking for the state that it is in changes nothing."""
    if automation.state is state:
        return
    tx = ctx.tx
    if state is AutomationState.ACTIVE:
        automation.readable_definition()
        timetable = automation.timetable()
        next_slot = timetable.next_after(tx.now - timetable.delay) if timetable else None
        position = cursor(timetable, next_slot)
    else:
        _stop(ctx, automation, Skip.PAUSED if state is AutomationState.PAUSED else Skip.DELETED)
        position = cursor(None, None)
    values = {"version": automation.version + 1, "changed_at": tx.now, **position}
    move = AUTOMATION.move(automations, state).where(_THIS_VERSION)
    tx.exactly(move, [{"this": automation.id, "expected": automation.version, **values}])

    subject = Subject(SubjectKind.AUTOMATION, automation.id, automation.workspace)
    audit.record(tx, [audit.Event(actor, VERBS[state], str(subject), "done")])
    if state is AutomationState.DELETED:
        grants.revoke(tx, subject, actor)
        incidents.resolve(ctx, automation.id)
        sources.forget(tx, automation.id)
        file_links.forget(tx, [automation.id])


VERBS = {
    AutomationState.ACTIVE: "resume",
    AutomationState.PAUSED: "pause",
    AutomationState.DELETED: "delete",
}


def require_version(automation_id: str, found: int | None, expected: int | None) -> None:
    if found != expected:
        was = "did not exist" if expected is None else f"was at version {expected}"
        raise Refused(
            "version-conflict",
            f"{automation_id!r} {was} when this was asked for, and is now at version {found}.",
            "Look at it again, and repeat the request if it is still wanted.",
        )


def require_owned_by(automation: Automation, system_owner: str | None) -> None:
    if automation.system_owner != system_owner:
        owner = automation.system_owner or "the owner"
        raise Refused(
            "system-owned",
            f"The automation {automation.id!r} belongs to {owner}, which alone may change it.",
            f"{how_to_change(owner)} For one of your own, choose another id."
            if automation.system_owner
            else "Delete or rename that automation.",
        )


def _is_set_aside(automation: Automation) -> bool:
    return automation.next_slot is not None and automation.due_at is None


def _stop(ctx: WriteContext, automation: Automation, reason: Skip) -> None:
    """End its waiting work. A pause lets running work finish, and a delete cancels it."""
    write_off(ctx, [automation.position], ctx.tx.now, reason)
    live = tasks.of_automations(ctx.tx, [automation.id])
    if reason is Skip.PAUSED:
        live = [task for task in live if not task.requester]
    else:
        running = [task for task in live if task.state is TaskState.RUNNING]
        tasks.request_cancel(ctx.tx, running, CancelReason.OWNER)
    outcomes.drop(ctx, [(task, reason) for task in live if task.state is not TaskState.RUNNING])


def _row(
    ctx: WriteContext, sealed: Sealed, before: Automation | None, live: Automation | None
) -> dict[str, object]:
    definition, now = sealed.definition, ctx.tx.now
    schedule = definition.schedule
    old = live.definition.schedule if live and live.definition else schedule
    same_rhythm = old and schedule and old.every == schedule.every
    anchor = live.anchor if live and same_rhythm else now.replace(microsecond=0)
    timetable = Timetable(schedule, definition.id, anchor) if schedule else None

    if timetable is None or (live and live.state is AutomationState.PAUSED):
        next_slot = None
    elif live and live.definition and old == schedule:
        next_slot = live.next_slot
    else:
        next_slot = timetable.next_after(_open_from(ctx, sealed, before, live))
        if next_slot is None and not (live and live.definition is None):
            raise ScheduleIsOver(definition.id)
    if live and next_slot != live.next_slot:
        _account_for_old_slots(ctx, live, next_slot)
    return {
        "version": before.version + 1 if before else 1,
        "state": live.state if live else AutomationState.ACTIVE,
        "digest": sealed.digest,
        "workspace": definition.workspace,
        "preset": definition.preset,
        "setup": definition.setup_digest(),
        "anchor": anchor,
        "changed_at": now,
        "file": None,
        **cursor(timetable, next_slot),
    }


def _open_from(
    ctx: WriteContext,
    sealed: Sealed,
    before: Automation | None,
    live: Automation | None,
) -> datetime:
    """The moment after which the slots of a new schedule count."""
    now, schedule = ctx.tx.now, sealed.definition.schedule
    grace_start = now - ctx.config.scheduler.misfire_grace - _INSTANT
    if live and live.definition is None and live.next_slot:
        start = live.next_slot - _INSTANT  # Fixed: the misfire policy decides about the gap.
    elif schedule and schedule.at:
        start = grace_start
    elif live is None:
        start = now.replace(microsecond=0) - _INSTANT  # So that `every` starts at once.
    elif live.next_slot and live.next_slot <= now:
        start = max(live.next_slot - _INSTANT, grace_start)  # A due slot survives an edit.
    else:
        start = now
    if before and before.last_slot:
        return max(start, min(before.last_slot, now))
    return start


def _account_for_old_slots(ctx: WriteContext, live: Automation, next_slot: datetime | None) -> None:
    now = ctx.tx.now
    if missed := owed(live.position, min(now, next_slot - _INSTANT) if next_slot else now):
        occurrences.record_gaps(ctx.tx, [Gap(live.id, missed, Skip.RESCHEDULED)])
