"""The ledger's side of attempts that run on workers.

A handover is stored in the transaction that marks its task as running, before anything is sent. So
whoever holds the task next can find the attempt, or start exactly what was admitted if the first
holder never did. Taking a task over raises its token, as any other claim does.
"""

from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from watchbill.automations.dispatch import permissions
from watchbill.automations.dispatch.admission import request_to_run
from watchbill.automations.dispatch.gate import with_arguments
from watchbill.automations.executors.executor import Snapshot
from watchbill.automations.executors.remote import Handover, Report, Ruling, Service
from watchbill.automations.runs import journal, tasks
from watchbill.automations.runs.tasks import Claim, Task
from watchbill.automations.states import TaskState
from watchbill.automations.tables import tasks as table
from watchbill.automations.write_context import WriteContext
from watchbill.base.cancel import CancelReason
from watchbill.config.policy import Action, ResourceKind
from watchbill.ledger import Tx
from watchbill.ledger.schema import metadata, required
from watchbill.policy import audit
from watchbill.policy.rules import Permission, Request

handovers = sa.Table(
    "handovers",
    metadata,
    sa.Column("run_id", sa.Text, primary_key=True),
    required("body", sa.Text),
)

IS_ON_A_WORKER = sa.and_(
    table.c.state == TaskState.RUNNING, table.c.id.in_(sa.select(handovers.c.run_id))
)

_STORED = handovers.select()
_FORGET = handovers.delete().where(handovers.c.run_id == sa.bindparam("this"))
_TAKE_OVER = table.update().where(tasks.THIS_CLAIM)


def make(ctx: WriteContext, claim: Claim, snapshot: Snapshot, service: Service) -> Handover:
    """Freeze the gate's answers for an attempt that has just been admitted."""
    definition, scheduler = claim.definition, ctx.config.scheduler
    assert definition.queue is not None
    tools = definition.tools if claim.task.mode.has_tools else ()
    calls = [Permission(Action.CALL, ResourceKind.TOOL, tool) for tool in tools]
    requests = [Request(definition.subject, each, claim.task.initiator) for each in calls]
    decisions = permissions.check(ctx.tx, ctx.config, [(claim.task, each) for each in requests])
    handover = Handover(
        snapshot=snapshot,
        queue=definition.queue,
        initiator=claim.task.initiator,
        rulings={
            tool: Ruling(ground=decision.ground, rule=decision.rule)
            for tool, decision in zip(tools, decisions, strict=True)
        },
        service=service,
        made_at=ctx.tx.now,
        lease=scheduler.task_lease,
        cancel_grace=scheduler.cancel_grace,
    )
    forget(ctx.tx, [claim.task])
    ctx.tx.insert(handovers, [{"run_id": claim.task.id, "body": handover.model_dump_json()}])
    return handover


def take_over(ctx: WriteContext, ours: Iterable[str]) -> list[tuple[Claim, Handover]]:
    """For the holder of duty: claim each attempt on a worker that no live requester follows."""
    tx, held = ctx.tx, set(ours)
    unattended = sa.or_(table.c.requester.is_(None), table.c.lease_ends_at <= tx.now)
    found = [task for task in tasks.where(tx, IS_ON_A_WORKER, unattended) if task.id not in held]
    stored = _load(tx, found)
    forget(tx, [task for task in found if task.id not in stored])  # Reaping makes these unknown.

    lease_ends_at = tx.now + ctx.config.scheduler.task_lease
    taken, rows = [], []
    for task in found:
        if handover := stored.get(task.id):
            renewed = task._replace(token=task.token + 1, lease_ends_at=lease_ends_at)
            snapshot = handover.snapshot
            taken.append((Claim(renewed, snapshot.definition, snapshot.digest), handover))
            rows.append(
                tasks.fence(task) | {"token": renewed.token, "lease_ends_at": lease_ends_at}
            )
    tx.exactly(_TAKE_OVER, rows)
    return taken


def cancel_revoked(ctx: WriteContext, running: Sequence[tuple[Claim, Handover]]) -> None:
    """Ask each attempt to stop that policy no longer allows all that it was allowed."""
    asked: list[tuple[Task, Request]] = []
    for claim, handover in running:
        frozen = map(handover.decision, handover.rulings)
        allowed = [request_to_run(claim), *(each.request for each in frozen if each.allowed)]
        asked += [(claim.task, request) for request in allowed]
    decisions = permissions.check(ctx.tx, ctx.config, asked)
    revoked = [task for (task, _), now in zip(asked, decisions, strict=True) if not now.allowed]
    tasks.request_cancel(ctx.tx, revoked, CancelReason.REVOKED)


def to_cancel(tx: Tx) -> dict[str, CancelReason]:
    """By the id of its handover, why each attempt on a worker was asked to stop."""
    unwanted = tasks.where(tx, IS_ON_A_WORKER, table.c.cancel_reason.is_not(None))
    stored = _load(tx, unwanted)
    return {
        stored[task.id].id: task.cancel_reason
        for task in unwanted
        if task.id in stored and task.cancel_reason
    }


def audit_calls(tx: Tx, handover: Handover, report: Report) -> None:
    run_id, attempt, reported = handover.snapshot.run_id, handover.snapshot.attempt, report.calls
    journal.store(tx, run_id, attempt, report.receipt.steps)  # They may hold the last calls.
    lines = journal.read(tx, run_id, attempt=attempt, kinds=["call"]) if reported else []
    journalled = {call.number: call for call, _ in journal.calls(lines)}
    events = {}
    for calls in reported:
        event = handover.decision(calls.tool).event(f"run {run_id}, queue {handover.queue}")
        if calls.stopped_by:
            event = event._replace(outcome="denied", detail=calls.stopped_by)
        for number in calls.numbers:
            call = journalled.get(number)
            events[number] = with_arguments(event, call) if call else event
    audit.record(tx, [events[number] for number in sorted(events)])


def forget(tx: Tx, ended: Sequence[Task]) -> None:
    tx.each(_FORGET, [{"this": task.id} for task in ended])


def _load(tx: Tx, running: Sequence[Task]) -> dict[str, Handover]:
    """Those that can be read."""
    readable = {}
    for row in tx.rows_for(_STORED, handovers.c.run_id, (task.id for task in running)):
        try:
            readable[row.run_id] = Handover.model_validate_json(row.body)
        except ValueError:
            continue
    return readable
