"""Claiming queued tasks. A claim freezes the definition, and nothing has been spent or sent yet.

Work that must be prepared is claimed here, and started by a later tick. Other work goes from `vet`
straight to admission, where one write both claims and starts it.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from watchbill.automations.definitions import applied
from watchbill.automations.definitions import store as definitions
from watchbill.automations.definitions.applied import Gist
from watchbill.automations.dispatch import outcomes
from watchbill.automations.dispatch.materialise import set_aside
from watchbill.automations.incidents import circuits, incidents
from watchbill.automations.runs import tasks
from watchbill.automations.runs.tasks import Claim, Task
from watchbill.automations.states import TASK, Mode, Skip, TaskState, Trigger
from watchbill.automations.tables import tasks as table
from watchbill.automations.write_context import Step
from watchbill.ledger import Query, constant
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
)
_UNATTENDED = _READY.where(
    table.c.attendant.is_(None), _no_sibling(sa.or_(_ACTIVE, _other.c.seq < table.c.seq))
)
_ATTENDED = _READY.where(table.c.attendant == sa.bindparam("asker"), _no_sibling(_ACTIVE))
_FOR_DUTY = Query(_UNATTENDED.limit(sa.bindparam("limit")))
_FOR_ATTENDANT = Query(_ATTENDED.limit(sa.bindparam("limit")))
_TURNS = Query(_UNATTENDED.where(table.c.trigger == Trigger.RUNBOOK))
_MOVE = {
    state: constant(TASK.move(table, state).where(tasks.THIS_CLAIM))
    for state in (TaskState.CLAIMED, TaskState.RUNNING)
}


def claimable(step: Step, limit: int, attendant: str | None) -> list[Task]:
    """The oldest tasks that may start: the duty holder's, or those of one attendant.

    An attendant does not wait for tasks that are merely queued, since no daemon may be there to
    run them.
    """
    query = _FOR_ATTENDANT if attendant else _FOR_DUTY
    rows = step.tx.fetch(query, now=step.tx.now, limit=limit, asker=attendant)
    return list(map(Task._make, rows))


def claimable_turns(step: Step) -> list[Task]:
    """The duty holder's turns of runbooks, which need no room under `max_concurrency`."""
    return list(map(Task._make, step.tx.fetch(_TURNS, now=step.tx.now)))


def vet(step: Step, queued: Sequence[Task], just_read: Sequence[Gist]) -> list[Claim]:
    """End the tasks that must not run. The rest stay queued, for the caller to claim or start.

    `just_read` are automations as this transaction found them, which need not be read again.
    """
    if not queued:
        return []
    claims = hold_back(step, _freeze(step, queued, just_read), "claim")
    refused = circuits.refuse(step, claims)
    outcomes.drop(
        step, [(each.task, Skip.CIRCUIT_OPEN) for each in claims if each.task.id in refused]
    )
    return [each for each in claims if each.task.id not in refused]


def claim(step: Step, vetted: Sequence[Claim]) -> list[Claim]:
    return _take(step, vetted, TaskState.CLAIMED, {})


def begin(step: Step, admitted: Sequence[Claim], reservations: Mapping[str, str]) -> list[Claim]:
    """Mark these as running, whether they are claimed already or only vetted."""
    return _take(step, admitted, TaskState.RUNNING, reservations)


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


def _freeze(step: Step, queued: Sequence[Task], just_read: Sequence[Gist]) -> list[Claim]:
    """Pair each task with the definition that it is pinned to, or else with the newest."""
    newest = {automation.id: automation for automation in just_read}
    unread = {task.automation_id for task in queued if not task.digest} - newest.keys()
    newest |= {automation.id: automation for automation in applied.gists(step.tx, unread)}
    pinned = definitions.load(step.tx, (task.digest for task in queued if task.digest))
    claims = []
    for task in queued:
        if task.digest:
            digest, definition = task.digest, pinned.get(task.digest)
        else:
            automation = newest[task.automation_id]
            digest, definition = automation.digest, automation.definition
            if definition is None:
                set_aside(step, automation.id)
        if definition is None:
            outcomes.drop(step, [(task, Skip.UNREADABLE)])
        else:
            claims.append(Claim(task, definition, digest))
    return claims


def _take(
    step: Step, claims: Sequence[Claim], state: TaskState, reservations: Mapping[str, str]
) -> list[Claim]:
    lease_ends_at = step.tx.now + step.config.scheduler.task_lease
    started_at = step.tx.now if state is TaskState.RUNNING else None
    taken, rows = [], []
    for task, definition, digest in claims:
        changes: dict[str, Any] = {
            "token": task.token if task.is_active else task.token + 1,
            "digest": digest,
            "lease_ends_at": lease_ends_at,
            "started_at": started_at,
            "reservation": reservations.get(task.id, task.reservation),
        }
        rows.append(tasks.fence(task) | changes)
        taken.append(Claim(task._replace(state=state, **changes), definition, digest))
    step.tx.exactly(_MOVE[state], rows)
    return taken
