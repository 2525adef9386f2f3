"""The routine that walks the catalog: for each step, one transaction to intend and one to act.

It keeps nothing in memory between transactions. A resumed run therefore simply starts again: it
passes over the steps that have receipts, and acts on a stored intent without planning anew.
"""

import logging
from collections.abc import Callable
from datetime import datetime, timedelta

from watchbill.automations.definitions.routines import Routine, RoutineRun
from watchbill.automations.engine import Engine
from watchbill.automations.runs import tasks
from watchbill.automations.states import TaskState
from watchbill.automations.write_context import WriteContext
from watchbill.base.cancel import CancelReason, stopped
from watchbill.base.digests import digest
from watchbill.base.errors import Refused, WatchbillError
from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.base.phrases import words
from watchbill.config import policy
from watchbill.config.recovery import JobState
from watchbill.ledger import LedgerUnavailable
from watchbill.policy import audit, grants, owners
from watchbill.policy.rules import Permission, Request
from watchbill.recovery import intents, plans, report
from watchbill.recovery.catalog import CATALOG, Call, Examine
from watchbill.recovery.intents import DEADLINE_PASSED, Action, Intent, Receipt
from watchbill.recovery.plans import WORK, Plan
from watchbill.recovery.states import CATALOG_DIGEST, RunState, StepName, StepState

logger = logging.getLogger(__name__)


def routine(engine: Engine, examine: Examine) -> Routine:
    def recover(run: RoutineRun) -> str:
        try:
            return _Walk(engine, examine, run).to_the_end()
        except LedgerUnavailable as error:  # Of this class, so that the engine resumes it.
            raise Failed.of(error, FailureClass.UNKNOWN, Phase.WORK) from error

    return Routine(WORK.routine, WORK.version, recover, WORK.catalog_digest, supports_preview=True)


def remedy_for(code: str, job_id: str) -> str:
    if code.startswith("unhealthy-"):
        return "Run `watchbill doctor`, and fix what it names."
    if code in ("owner-changed", "route-changed", "plan-changed", "no-preview", "not-active"):
        return plans.how_to_enable(job_id)
    return "See `watchbill recovery status`. Its next run plans afresh."


class _Walk:
    def __init__(self, engine: Engine, examine: Examine, run: RoutineRun) -> None:
        self._engine = engine
        self._examine = examine
        self._run = run
        self._home = engine.instance.home.path

    def to_the_end(self) -> str:
        self._begin()
        for name in StepName:
            self._transact(name, _intend)
            self._transact(name, _act)
        with self._engine.instance.ledger.read() as tx:
            receipt = intents.receipt(tx, self._run.run_id)
            assert receipt is not None
            words = report.of_run(tx, receipt)
        # The executor knows why a run was cancelled, and says so itself.
        if receipt.status is not RunState.SUCCEEDED and not self._run.cancelled:
            raise _failure(receipt)
        return words

    def _begin(self) -> None:
        run = self._run
        with self._engine.write() as ctx:
            if intents.receipt(ctx.tx, run.run_id):
                return
            try:
                plan = plans.configured(ctx, run.automation_id, self._home)
            except WatchbillError as error:
                details = (error.code, error.message, "See `watchbill recovery status`.")
                raise Failed(FailureClass.EXECUTION, Phase.SETUP, *details) from error
            intents.begin(ctx, run.run_id, plan, preview=run.preview)

    def _transact(self, name: StepName, work: Callable[[Call, Intent | None], None]) -> None:
        """Do half a step. If that is refused, raises or overruns, undo it and end the run."""
        run_id, clock = self._run.run_id, self._engine.instance.clock
        with self._engine.write() as ctx:
            tx = ctx.tx
            receipt, intent = intents.receipt(tx, run_id), intents.stored(tx, run_id, name)
            if receipt is None or receipt.status is not RunState.RUNNING:
                return
            if intent and intent.state is not StepState.INTENDED:
                return
            task = self._held_task(ctx)
            deadline = min(receipt.deadline, intent.deadline) if intent else receipt.deadline
            try:
                with tx.savepoint():
                    plan = self._authorised(ctx, receipt, task, deadline)
                    allowed = min(plan.job.max_step_duration, deadline - tx.now)
                    began = clock.monotonic()
                    work(Call(ctx, plan, run_id, name, receipt.preview, self._examine), intent)
                    if clock.monotonic() - began > allowed.total_seconds():
                        raise _refusal("step-timed-out")
            except WatchbillError as error:
                _fail(ctx, run_id, name, error.code)
            except Exception as error:  # Its text is left out, because it may quote a row.
                logger.error("Recovery's step %s raised %s.", name, type(error).__name__)
                _fail(ctx, run_id, name, "step-raised")

    def _held_task(self, ctx: WriteContext) -> tasks.Task:
        """An attempt that was taken away leaves the record alone, for the one that resumes it."""
        run = self._run
        task = tasks.by_id(ctx.tx, [run.run_id]).get(run.run_id)
        if not task or task.state is not TaskState.RUNNING or task.attempts + 1 != run.attempt:
            raise stopped(CancelReason.LEASE_LOST, Phase.WORK)
        return task

    def _authorised(
        self, ctx: WriteContext, receipt: Receipt, task: tasks.Task, deadline: datetime
    ) -> Plan:
        """The run's plan, provided that everything it was admitted under still stands."""
        tx = ctx.tx
        if task.cancel_reason or self._run.cancelled:
            raise _refusal(task.cancel_reason or CancelReason.OWNER)
        if tx.now >= deadline:
            raise _refusal(DEADLINE_PASSED)
        if receipt.catalog_digest != CATALOG_DIGEST:
            raise _refusal("catalog-drift")
        if owners.current(tx).version != receipt.owner_version:
            raise _refusal("owner-changed")
        plan = plans.configured(ctx, receipt.job_id, self._home)
        if plan.definition.route.authority != receipt.authority:
            raise _refusal("route-changed")
        if (plan.digest, plan.job.nonce) != (receipt.plan_digest, receipt.nonce):
            raise _refusal("plan-changed")
        if not receipt.preview and plan.job.state is not JobState.ACTIVE:
            raise _refusal("not-active")
        running = Permission(policy.Action.RUN, policy.ResourceKind.AUTOMATION, plan.id)
        request = Request(plan.definition.subject, running, task.initiator)
        (decision,) = grants.check(tx, ctx.config, [request])
        if not decision.allowed:
            raise _refusal(decision.ground)
        return plan


def _intend(call: Call, intent: Intent | None) -> None:
    if intent is None:
        action = CATALOG[call.name].plan(call)
        allowed = call.plan.job.max_step_duration
        intents.store(call.ctx, call.run_id, call.name, action, _state(call, action), allowed)


def _act(call: Call, intent: Intent | None) -> None:
    if intent is None or intent.action is None:
        raise _refusal("intent-tampered")
    status, code = _carry_out(call, intent.action, intent.before_digest)
    intents.settle(call.tx, call.run_id, call.name, status, code, _state(call, intent.action))


def _carry_out(call: Call, action: Action, before_digest: str | None) -> tuple[StepState, str]:
    entry = CATALOG[call.name]
    if action.idle:
        return StepState.NOOP, action.idle
    if entry.changes and _state(call, action) != before_digest:
        return StepState.NOOP, "target-changed"
    decisions = entry.decisions(call, action)
    if not call.preview:
        audit.record(call.tx, [each.event(f"run {call.run_id}") for each in decisions])
    if denial := next((each for each in decisions if not each.allowed), None):
        return StepState.NOOP, denial.ground
    if call.preview and entry.changes:
        return StepState.PLANNED, "would-act"
    return StepState.DONE, entry.act(call, action)


def _state(call: Call, action: Action) -> str:
    return digest(None if action.idle else CATALOG[call.name].state(call, action))


def _fail(ctx: WriteContext, run_id: str, name: StepName, code: str) -> None:
    if intents.stored(ctx.tx, run_id, name) is None:
        intents.store(ctx, run_id, name, Action(idle=code), None, timedelta())
    intents.end(ctx.tx, run_id, RunState.FAILED, code)


def _refusal(code: str) -> Refused:
    """It never reaches the owner: a receipt keeps only the code."""
    return Refused(code, "", "")


def _failure(receipt: Receipt) -> Failed:
    """Never of a class that opens a circuit, since recovery could not probe its own."""
    code = receipt.code or ""
    if code in set(CancelReason):
        return stopped(CancelReason(code), Phase.WORK)
    unknown = receipt.status is RunState.UNKNOWN
    where = f" at {receipt.steps[-1].step}" if receipt.steps else ""
    return Failed(
        FailureClass.UNKNOWN if unknown else FailureClass.EXECUTION,
        Phase.WORK,
        code,
        f"Recovery stopped{where}: {words(code)}.",
        remedy_for(code, receipt.job_id),
    )
