"""Claiming queued tasks. A claim freezes the definition, and nothing has been spent or sent yet."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from watchbill.automations import circuits, definitions, incidents, outcomes, roster, tasks
from watchbill.automations.materialise import set_aside
from watchbill.automations.states import TASK, Mode, Skip, TaskState, Trigger
from watchbill.automations.step import Step
from watchbill.automations.tables import tasks as table
from watchbill.automations.tasks import Claim, Task
from watchbill.policy import halt

_other = table.alias("other")


def _no_sibling(condition: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
    same_automation = _other.c.automation_id == table.c.automation_id
    sibling = sa.exists().where(same_automation, _other.c.mode == Mode.PRODUCTION, condition)
    return sa.or_(table.c.mode == Mode.PREVIEW, ~sibling)


_ACTIVE = _other.c.state != TaskState.QUEUED
_READY = (
    table.select()
    .where(table.c.state == TaskState.QUEUED, table.c.not_before <= sa.bindparam("now"))
    .order_by(table.c.seq)
    .limit(sa.bindparam("limit"))
)
_FOR_DUTY = _READY.where(
    table.c.attendant.is_(None), _no_sibling(sa.or_(_ACTIVE, _other.c.seq < table.c.seq))
)
_FOR_ATTENDANT = _READY.where(table.c.attendant == sa.bindparam("asker"), _no_sibling(_ACTIVE))
_CLAIM = TASK.move(table, TaskState.CLAIMED).where(tasks.THIS_CLAIM)


def claimable(step: Step, limit: int, attendant: str | None) -> list[Task]:
    """The oldest tasks that may start: the duty holder's, or those of one attendant.

    An attendant does not wait for tasks that are merely queued, since no daemon may be there to
    run them.
    """
    values = {"now": step.tx.now, "limit": limit, "asker": attendant}
    return [
        Task._make(row) for row in step.tx.rows(_FOR_ATTENDANT if attendant else _FOR_DUTY, values)
    ]


def claimable_turns(step: Step) -> list[Task]:
    """The duty holder's turns of runbooks, which need no room under `max_concurrency`."""
    turns = _FOR_DUTY.where(table.c.trigger == Trigger.RUNBOOK).limit(None)
    return [Task._make(row) for row in step.tx.rows(turns, {"now": step.tx.now})]


def claim(step: Step, queued: Sequence[Task]) -> list[Claim]:
    """Claim these tasks, and end those that must not run."""
    if not queued:
        return []
    claims = _freeze(step, queued)
    claims = hold_back(step, claims, "claim")
    refused = circuits.refuse(step, claims)
    outcomes.drop(
        step, [(each.task, Skip.CIRCUIT_OPEN) for each in claims if each.task.id in refused]
    )

    lease_ends_at = step.tx.now + step.config.scheduler.task_lease
    taken, rows = [], []
    for each in claims:
        if each.task.id not in refused:
            changes: dict[str, Any] = {
                "token": each.task.token + 1,
                "digest": each.digest,
                "lease_ends_at": lease_ends_at,
            }
            rows.append(tasks.fence(each.task) | changes)
            task = each.task._replace(state=TaskState.CLAIMED, **changes)
            taken.append(Claim(task, each.definition, each.digest))
    step.tx.exactly(_CLAIM, rows)
    return taken


def hold_back(step: Step, claims: Sequence[Claim], stage: str) -> list[Claim]:
    """End the claims that a halt, a missing routine or a registered check stops. Keep the rest."""
    if not claims:
        return []
    halted = halt.current(step.tx) is not None
    production = [each.definition for each in claims if each.task.is_production]
    objections: dict[str, str] = {}
    for check in step.wiring.dispatch_checks:
        objections.update(check(step.tx, production))

    passed, stopped = [], []
    for each in claims:
        task, definition = each.task, each.definition
        if halted:
            stopped.append((task, Skip.HALTED.value))
        elif not step.wiring.executor_for(definition).is_available(definition):
            stopped.append((task, Skip.UNAVAILABLE.value))
            if task.is_production and not task.attendant:
                incidents.report_unavailable(step, definition, each.digest, stage)
        elif task.is_production and definition.id in objections:
            stopped.append((task, objections[definition.id]))
        else:
            passed.append(each)
    outcomes.drop(step, stopped)
    return passed


def _freeze(step: Step, queued: Sequence[Task]) -> list[Claim]:
    """Pair each task with the definition that it is pinned to, or else with the newest."""
    newest = roster.newest(step.tx, (task.automation_id for task in queued if not task.digest))
    pinned = definitions.load(step.tx, (task.digest for task in queued if task.digest))
    claims = []
    for task in queued:
        if task.digest:
            digest, definition = task.digest, pinned.get(task.digest)
        else:
            digest, definition = newest[task.automation_id]
            if definition is None:
                set_aside(step, roster.by_id(step.tx, [task.automation_id])[task.automation_id])
        if definition is None:
            outcomes.drop(step, [(task, Skip.UNREADABLE)])
        else:
            claims.append(Claim(task, definition, digest))
    return claims
