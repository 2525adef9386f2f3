"""Work that is asked for and not scheduled: a manual run, a preview, a probe, a cancel."""

import uuid
from dataclasses import dataclass
from datetime import datetime, timedelta

from watchbill.automations.definitions.applied import Automation
from watchbill.automations.definitions.definition import Definition
from watchbill.automations.dispatch import occurrences, outcomes
from watchbill.automations.dispatch.occurrences import Arrival, occurrence_id
from watchbill.automations.incidents import circuits
from watchbill.automations.receipts import SideEffects
from watchbill.automations.runs import history, origins, tasks
from watchbill.automations.states import CircuitState, Mode, Skip, Trigger, explain_skip
from watchbill.automations.tables import probe_operations
from watchbill.automations.write_context import WriteContext
from watchbill.base.cancel import CancelReason, stopped
from watchbill.base.digests import derive_id
from watchbill.base.errors import Refused
from watchbill.base.failures import Phase
from watchbill.base.home import Home
from watchbill.base.phrases import words
from watchbill.ledger import Tx
from watchbill.policy import audit, halt


@dataclass(frozen=True)
class ArmedProbe:
    run_id: str
    circuit_version: int
    replayed: bool


def submit(
    ctx: WriteContext,
    definition: Definition,
    digest: str,
    *,
    trigger: Trigger,
    mode: Mode,
    requester: str | None,
    key: str | None = None,
    slot: datetime | None = None,
) -> str:
    """Queue one occurrence now, and return its id. The same key again gives the same occurrence."""
    key = f"{mode} {definition.workspace} {definition.preset} {key or uuid.uuid4()}"
    arrival = Arrival(
        id=occurrence_id(definition.id, trigger, key),
        automation_id=definition.id,
        trigger=trigger,
        scheduled_at=slot or ctx.tx.now,
        overlap=definition.overlap,
        mode=mode,
        keeps_place=trigger in (Trigger.PROBE, Trigger.BACKFILL),
        requester=requester,
        digest=digest,
    )
    halt.require_lifted(ctx.tx)
    occurrences.enqueue(ctx, [arrival])
    return arrival.id


def outcome(tx: Tx, run_id: str, automation_id: str) -> history.FullRun:
    """The run of a submitted occurrence. One that was skipped raises, with the reason."""
    if reason := history.skip_reason(tx, run_id):
        cause, remedy = explain_skip(reason, automation_id)
        raise Refused(reason, f"{automation_id} did not run. {cause}", remedy)
    return history.full(tx, run_id)


def arm_probe(
    ctx: WriteContext,
    automation: Automation,
    *,
    operation_id: str,
    actor: str,
    circuit_version: int | None = None,
    lease: timedelta | None = None,
    requester: str | None = None,
) -> ArmedProbe:
    """Arm an open circuit and queue its canary. The same operation again replays its answer."""
    tx = ctx.tx
    request = derive_id(automation.id, automation.digest, str(circuit_version), str(lease))
    if done := tx.row(probe_operations.select().filter_by(id=operation_id)):
        if done.request_digest != request:
            message = f"The operation {operation_id!r} has armed a different probe."
            raise Refused("operation-conflict", message, "Use a new operation id.")
        return ArmedProbe(done.run_id, done.circuit_version, replayed=True)

    definition = automation.readable_definition()
    circuits.reopen_lapsed(ctx)
    circuit = circuits.lookup(tx, [automation.id]).get((automation.id, automation.digest))
    if circuit is None or circuit.state is CircuitState.CLOSED:
        message = f"No failure has stopped {automation.id}, so there is nothing to probe."
        raise Refused("circuit-closed", message, f"To run it now: watchbill run {automation.id}")
    if circuit.state is not CircuitState.OPEN or circuit_version not in (None, circuit.version):
        message = f"Another probe of {automation.id} came first."
        raise Refused("probe-conflict", message, f"See how it went: watchbill why {automation.id}")

    run_id = submit(
        ctx,
        definition,
        automation.digest,
        trigger=Trigger.PROBE,
        mode=Mode.PRODUCTION,
        requester=requester,
        key=operation_id,
    )
    if earlier_id := _event_to_probe_with(tx, definition, circuit.opened_at, actor):
        origins.attach(tx, run_id, origins.Origin(earlier_id=earlier_id))
    armed = circuits.arm(tx, circuit, run_id, lease or circuits.probe_lease(definition), actor)
    receipt = {"request_digest": request, "run_id": run_id, "circuit_version": armed.version}
    tx.insert(probe_operations, [{"id": operation_id, **receipt}])
    return ArmedProbe(run_id, armed.version, replayed=False)


def _event_to_probe_with(tx: Tx, job: Definition, since: datetime, actor: str) -> str | None:
    """The run that last met the failure, if it had an event. Without it, the job may well fail.

    What may have had effects is done again only for the owner, and never by an agent.
    """
    failed = history.ended(
        tx, None, automation_id=job.id, unsuccessful=True, with_cancelled=False, since=since
    )
    last = next((run for run in failed if run.mode is Mode.PRODUCTION), None)
    if not (last and last.diagnostic and origins.event_of(tx, last.run_id)):
        return None
    may_repeat = actor == audit.OWNER and job.work.kind != "agent"
    return last.run_id if may_repeat or last.diagnostic.side_effects is SideEffects.NONE else None


def cancel(ctx: WriteContext, run_id: str, actor: str = audit.OWNER) -> None:
    """End a waiting run at once, or ask the holder of an active one to stop it."""
    task = tasks.by_id(ctx.tx, [run_id]).get(run_id)
    if task is None:
        status = history.full(ctx.tx, run_id).status
        message = f"The run {run_id} has already ended: {words(status)}."
        raise Refused("already-ended", message, f"See it with: watchbill result {run_id[:8]}")
    audit.record(ctx.tx, [audit.Event(actor, "cancel", f"run:{run_id}", "done")])
    if task.is_active:
        tasks.request_cancel(ctx.tx, [task], CancelReason.OWNER)
    else:
        outcomes.end_unstarted(ctx, task, stopped(CancelReason.OWNER, Phase.ADMISSION).failure)


def take_up_halt(ctx: WriteContext, home: Home) -> bool:
    """Record a halt that was only requested. The caller forgets the request after the commit."""
    if (reason := halt.requested(home)) is not None:
        stop_everything(ctx, reason)
    return reason is not None


def stop_everything(ctx: WriteContext, reason: str) -> halt.Halt:
    """Halt: ask all active work to stop, and drop what is waiting."""
    stop = halt.engage(ctx.tx, reason)
    live = tasks.where(ctx.tx)
    tasks.request_cancel(ctx.tx, [task for task in live if task.is_active], CancelReason.HALT)
    outcomes.drop(ctx, [(task, Skip.HALTED) for task in live if not task.is_active])
    return stop
