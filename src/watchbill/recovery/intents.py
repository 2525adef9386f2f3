"""The record of recovery's runs: for each step an intent, and then its receipt.

A receipt is written in the transaction of the action itself, so an intent without one means that
nothing happened. A run ends in the transaction of its last receipt. Deadlines are written once.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

import sqlalchemy as sa

from watchbill.automations.runs import tasks
from watchbill.automations.states import TaskState
from watchbill.automations.write_context import WriteContext
from watchbill.base.digests import digest
from watchbill.base.records import Record
from watchbill.learning.preferences.changes import Fence
from watchbill.ledger import Tx
from watchbill.ledger.database import Row, fields_of
from watchbill.recovery import plans
from watchbill.recovery.plans import Plan
from watchbill.recovery.states import (
    CATALOG_DIGEST,
    CATALOG_VERSION,
    RUN,
    STEP,
    RunState,
    StepName,
    StepState,
)
from watchbill.recovery.tables import runs, steps

DEADLINE_PASSED = "deadline-passed"
"""The code of a run or a step that is past its stored deadline."""


class Action(Record):
    """Exactly what a step will do."""

    idle: str | None = None
    """Why there is nothing to do."""
    target: str | None = None
    version: int | None = None
    digest: str | None = None
    fence: Fence | None = None


@dataclass(frozen=True)
class Intent:
    key: str
    action: Action | None
    """None when the stored bytes no longer match their digest."""
    before_digest: str | None
    deadline: datetime
    state: StepState


class StepReceipt(Record):
    number: int
    step: StepName
    status: StepState
    code: str | None
    target: str | None
    key: str
    action_digest: str
    before_digest: str | None
    after_digest: str | None


class Receipt(Record):
    run_id: str
    job_id: str
    preview: bool
    status: RunState
    code: str | None
    catalog_version: int
    catalog_digest: str
    owner_version: int
    authority: str
    """That of its route."""
    nonce: str
    plan_digest: str
    started_at: datetime
    deadline: datetime
    ended_at: datetime | None
    steps: tuple[StepReceipt, ...]


def begin(ctx: WriteContext, run_id: str, plan: Plan, *, preview: bool) -> None:
    row = {
        "run_id": run_id,
        "job_id": plan.id,
        "preview": preview,
        "state": RunState.RUNNING,
        "catalog_version": CATALOG_VERSION,
        "catalog_digest": CATALOG_DIGEST,
        "owner_version": plan.owner_version,
        "authority": plan.definition.route.authority,
        "nonce": plan.job.nonce,
        "plan_digest": plan.digest,
        "started_at": ctx.tx.now,
        "deadline": _deadline(ctx, plans.time_for_a_run(plan.job)),
    }
    ctx.tx.insert(runs, [row])


def receipt(tx: Tx, run_id: str) -> Receipt | None:
    row = tx.row(runs.select().filter_by(run_id=run_id))
    return _receipt(tx, row) if row else None


def latest(tx: Tx, job_id: str, *, preview: bool) -> Receipt | None:
    its_own = runs.select().filter_by(job_id=job_id, preview=preview)
    row = tx.row(its_own.order_by(runs.c.seq.desc()).limit(1))
    return _receipt(tx, row) if row else None


def key(run_id: str, name: StepName) -> str:
    return f"recovery:{CATALOG_VERSION}:{run_id}:{name}"


def store(
    ctx: WriteContext,
    run_id: str,
    name: StepName,
    action: Action,
    before: str | None,
    allowed: timedelta,
) -> None:
    text = action.model_dump_json(exclude_none=True)
    row = {
        "run_id": run_id,
        "step": name,
        "key": key(run_id, name),
        "action": text,
        "action_digest": _seal(run_id, name, text),
        "before_digest": before,
        "deadline": _deadline(ctx, allowed + plans.SLACK),
        "state": StepState.INTENDED,
    }
    ctx.tx.insert(steps, [row])


def stored(tx: Tx, run_id: str, name: StepName) -> Intent | None:
    row = tx.row(steps.select().filter_by(run_id=run_id, step=name))
    if row is None:
        return None
    return Intent(key(run_id, name), _action(row), row.before_digest, row.deadline, row.state)


def settle(tx: Tx, run_id: str, name: StepName, state: StepState, code: str, after: str) -> None:
    move = STEP.move(steps, state).filter_by(run_id=run_id, step=name)
    tx.exactly(move, [{"code": code, "after_digest": after}])
    if name is StepName.VERIFICATION:
        end(tx, run_id, RunState.SUCCEEDED, "ok")


def end(tx: Tx, run_id: str, state: RunState, code: str) -> None:
    """End a run, and with it the intent that has no receipt yet."""
    if state is not RunState.SUCCEEDED:
        tx.execute(STEP.move(steps, StepState(state)).filter_by(run_id=run_id).values(code=code))
    tx.exactly(RUN.move(runs, state).filter_by(run_id=run_id), [{"code": code, "ended_at": tx.now}])


def end_overdue(tx: Tx) -> None:
    """End the runs that are past a deadline: as `unknown`, if a process may yet be at one."""
    late_step = sa.select(steps.c.run_id).where(
        steps.c.state == StepState.INTENDED, steps.c.deadline <= tx.now
    )
    overdue = _running(tx, sa.or_(runs.c.deadline <= tx.now, runs.c.run_id.in_(late_step)))
    held = tasks.by_id(tx, overdue)
    for run_id in overdue:
        task = held.get(run_id)
        running = task is not None and task.state is TaskState.RUNNING
        end(tx, run_id, RunState.UNKNOWN if running else RunState.FAILED, DEADLINE_PASSED)


def forget_running(tx: Tx) -> None:
    """After a restore: a run that was under way in the backup may have gone on since."""
    for run_id in _running(tx):
        end(tx, run_id, RunState.UNKNOWN, "restored")


def prune(tx: Tx, before: datetime, limit: int) -> int:
    """Delete old production runs' receipts. Previews stay, because they are proofs."""
    query = sa.select(runs.c.run_id).where(runs.c.ended_at < before, ~runs.c.preview).limit(limit)
    old = [row.run_id for row in tx.rows(query)]
    for table in (steps, runs):
        tx.execute(table.delete().where(table.c.run_id.in_(old)))
    return len(old)


def _running(tx: Tx, *conditions: sa.ColumnElement[bool]) -> list[str]:
    query = sa.select(runs.c.run_id).where(runs.c.state == RunState.RUNNING, *conditions)
    return [row.run_id for row in tx.rows(query)]


def _deadline(ctx: WriteContext, allowed: timedelta) -> datetime:
    """The leases are added because a restart must wait for both before it can resume."""
    scheduler = ctx.config.scheduler
    return ctx.tx.now + allowed + scheduler.task_lease + scheduler.duty_lease


def _seal(run_id: str, name: StepName, action: str) -> str:
    return digest([run_id, name.value, action])


def _action(row: Row) -> Action | None:
    if _seal(row.run_id, row.step, str(row.action)) != row.action_digest:
        return None
    return Action.model_validate_json(row.action)


def _receipt(tx: Tx, run: Row) -> Receipt:
    by_name = {row.step: row for row in tx.rows(steps.select().filter_by(run_id=run.run_id))}
    taken = [
        StepReceipt(
            **fields_of(StepReceipt, row),
            number=number,
            status=row.state,
            target=action.target if (action := _action(row)) else None,
        )
        for number, name in enumerate(StepName, 1)
        if (row := by_name.get(name))
    ]
    return Receipt(**fields_of(Receipt, run), status=run.state, steps=tuple(taken))
