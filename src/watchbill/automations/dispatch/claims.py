"""Claiming queued tasks. A claim freezes the definition, and nothing has been spent or sent yet.

Work that must be prepared is claimed here, and started by a later tick. Other work goes from `vet`
straight to admission, where one write both claims and starts it.
"""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

import sqlalchemy as sa

from watchbill.automations.definitions import applied
from watchbill.automations.definitions import store as definitions
from watchbill.automations.definitions.applied import SchedulePosition
from watchbill.automations.dispatch import outcomes
from watchbill.automations.dispatch.contention import Contention
from watchbill.automations.dispatch.materialise import set_aside
from watchbill.automations.dispatch.waiting import Turns
from watchbill.automations.incidents import circuits, incidents
from watchbill.automations.runs import tasks
from watchbill.automations.runs.tasks import Claim, Task
from watchbill.automations.states import TASK, Mode, Skip, TaskState, Trigger
from watchbill.automations.tables import tasks as table
from watchbill.automations.write_context import WriteContext
from watchbill.ledger import Query, constant
from watchbill.policy import halt

_other = table.alias("other")


def _no_sibling(condition: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
    same_automation = _other.c.automation_id == table.c.automation_id
    sibling = sa.exists().where(same_automation, _other.c.mode == Mode.PRODUCTION, condition)
    return sa.or_(table.c.mode != Mode.PRODUCTION, ~sibling)


_ACTIVE = _other.c.state != TaskState.QUEUED
_READY = (
    table.select()
    .where(table.c.state == TaskState.QUEUED, table.c.not_before <= sa.bindparam("now"))
    .order_by(table.c.seq)
)
_AHEAD = sa.and_(
    _other.c.seq < table.c.seq,
    # Events may wait for days, and the probe that would free them must get past.
    sa.or_(_other.c.trigger != Trigger.EVENT, table.c.trigger == Trigger.EVENT),
)
_UNATTENDED = _READY.where(table.c.requester.is_(None), _no_sibling(sa.or_(_ACTIVE, _AHEAD)))
_REQUESTED = _READY.where(table.c.requester == sa.bindparam("asker"), _no_sibling(_ACTIVE))
_LATER = table.c.seq > sa.bindparam("after")
_FOR_DUTY = Query(_UNATTENDED.where(_LATER).limit(sa.bindparam("limit")))
_FOR_REQUESTER = Query(_REQUESTED.where(_LATER).limit(sa.bindparam("limit")))
_DRIVEN = Query(_UNATTENDED.where(table.c.trigger == sa.bindparam("by")))
_MOVE = {
    state: constant(TASK.move(table, state).where(tasks.THIS_CLAIM))
    for state in (TaskState.CLAIMED, TaskState.RUNNING)
}


def pick(
    ctx: WriteContext,
    room: int,
    requester: str | None,
    just_read: Sequence[SchedulePosition] = (),
    *,
    with_driven: bool = False,
) -> list[Claim]:
    """The oldest tasks that may start: the duty holder's, or those of one requester.

    A requester does not wait for tasks that are merely queued, since no daemon may be there to
    run them. Driven work needs no room. `just_read` are automations as this transaction found
    them, which need not be read again.
    """
    contention = Contention(ctx.tx, ctx.config, Turns(ctx).lets_in)
    query = _FOR_REQUESTER if requester else _FOR_DUTY
    picked: list[Claim] = []
    after, page = -1, room
    while len(picked) < room:
        rows = ctx.tx.fetch(query, now=ctx.tx.now, limit=page, asker=requester, after=after)
        queued = list(map(Task._make, rows))
        free = filter(contention.lets_in, _freeze(ctx, queued, just_read))
        picked += islice(free, room - len(picked))
        if len(queued) < page:
            break
        after, page = queued[-1].seq, 2 * page
    for trigger in ctx.wiring.driven if with_driven else ():
        taken = {each.task.id for each in picked}
        driven = map(Task._make, ctx.tx.fetch(_DRIVEN, now=ctx.tx.now, by=trigger))
        others = [task for task in driven if task.id not in taken]
        picked += filter(contention.lets_in, _freeze(ctx, others, just_read))
    return picked


def vet(ctx: WriteContext, picked: Sequence[Claim]) -> list[Claim]:
    """End the tasks that must not run. The rest stay queued, for the caller to claim or start."""
    if not picked:
        return []
    claims = hold_back(ctx, picked, "claim")
    refused = circuits.refuse(ctx, claims)
    outcomes.drop(
        ctx, [(each.task, Skip.CIRCUIT_OPEN) for each in claims if each.task.id in refused]
    )
    return [each for each in claims if each.task.id not in refused]


def claim(ctx: WriteContext, vetted: Sequence[Claim]) -> list[Claim]:
    return _take(ctx, vetted, TaskState.CLAIMED, {})


def begin(
    ctx: WriteContext, admitted: Sequence[Claim], reservations: Mapping[str, str]
) -> list[Claim]:
    """Mark these as running, whether they are claimed already or only vetted."""
    return _take(ctx, admitted, TaskState.RUNNING, reservations)


def hold_back(ctx: WriteContext, claims: Sequence[Claim], stage: str) -> list[Claim]:
    """End the claims that a halt, a missing routine or a registered check stops. Keep the rest."""
    if not claims:
        return []
    halted = halt.current(ctx.tx) is not None
    production = [each.definition for each in claims if each.task.is_production]
    objections: dict[str, str] = {}
    for check in ctx.wiring.dispatch_checks:
        objections.update(check(ctx.tx, production))
    slots = [each.definition for each in claims if each.task.trigger is Trigger.SCHEDULE]
    needless: dict[str, str] = {}
    for check in ctx.wiring.slot_checks:
        needless.update(check(ctx.tx, slots))

    passed, stopped = [], []
    for each in claims:
        task, definition = each.task, each.definition
        if halted:
            stopped.append((task, Skip.HALTED.value))
        elif not ctx.wiring.executor_for(definition).is_available(definition):
            stopped.append((task, Skip.UNAVAILABLE.value))
            if task.is_production and not task.requester:
                incidents.report_unavailable(ctx, definition, each.digest, stage)
        elif task.is_production and definition.id in objections:
            stopped.append((task, objections[definition.id]))
        elif task.trigger is Trigger.SCHEDULE and definition.id in needless:
            stopped.append((task, needless[definition.id]))
        else:
            passed.append(each)
    outcomes.drop(ctx, stopped)
    return passed


def _freeze(
    ctx: WriteContext, queued: Sequence[Task], just_read: Sequence[SchedulePosition]
) -> list[Claim]:
    """Pair each task with the definition that it is pinned to, or else with the newest."""
    if not queued:
        return []
    newest = {automation.id: automation for automation in just_read}
    unread = {task.automation_id for task in queued if not task.digest} - newest.keys()
    newest |= {automation.id: automation for automation in applied.positions(ctx.tx, unread)}
    pinned = definitions.load(ctx.tx, (task.digest for task in queued if task.digest))
    claims = []
    for task in queued:
        if task.digest:
            digest, definition = task.digest, pinned.get(task.digest)
        else:
            automation = newest[task.automation_id]
            digest, definition = automation.digest, automation.definition
            if definition is None:
                set_aside(ctx, automation.id)
        if definition is not None:
            claims.append(Claim(task, definition, digest))
        elif task.digest or not task.is_an_event:  # An event waits for the file to be applied.
            outcomes.drop(ctx, [(task, Skip.UNREADABLE)])
    return claims


def _take(
    ctx: WriteContext, claims: Sequence[Claim], state: TaskState, reservations: Mapping[str, str]
) -> list[Claim]:
    lease_ends_at = ctx.tx.now + ctx.config.scheduler.task_lease
    started_at = ctx.tx.now if state is TaskState.RUNNING else None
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
    ctx.tx.exactly(_MOVE[state], rows)
    return taken
