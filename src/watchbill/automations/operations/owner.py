"""The owner's acts on automations and their runs, each from its transaction to its answer."""

import uuid
from dataclasses import dataclass, replace
from pathlib import Path

from watchbill.automations.definitions import applied
from watchbill.automations.definitions import store as definitions
from watchbill.automations.definitions.definition import AgentWork, Definition, Sealed, seal
from watchbill.automations.definitions.files import SUFFIXES, Written
from watchbill.automations.dispatch import requests
from watchbill.automations.engine import Engine
from watchbill.automations.executors.agent import rehearse
from watchbill.automations.executors.executor import Snapshot
from watchbill.automations.operations import changes, checking, triggers
from watchbill.automations.remote import queues
from watchbill.automations.runs import history, memory, origins, previous
from watchbill.automations.runs.history import FullRun
from watchbill.automations.runs.origins import Origin
from watchbill.automations.scheduler import reaping
from watchbill.automations.scheduler.coordinator import Coordinator
from watchbill.automations.states import AutomationState, Mode, Trigger
from watchbill.automations.views import summaries
from watchbill.automations.views.summaries import Summary
from watchbill.automations.write_context import WriteContext
from watchbill.base.digests import derive_id
from watchbill.base.errors import BadInput, Refused
from watchbill.config.policy import Initiator
from watchbill.ledger import Tx
from watchbill.ledger.schema import storable
from watchbill.policy import audit, grants


@dataclass(frozen=True)
class Prompt:
    instructions: str
    prompt: str


def set_state(
    engine: Engine, typed: str, state: AutomationState, expected_version: int | None
) -> Summary:
    with engine.write() as ctx:
        automation = applied.find(ctx.tx, typed)
        changes.require_owned_by(automation, None)
        if expected_version is not None:
            changes.require_version(automation.id, automation.version, expected_version)
        changes.set_state(ctx, automation, state, audit.OWNER)
        return summaries.summarise(applied.by_id(ctx.tx, [automation.id])[automation.id])


def mode_of(*, preview: bool, dry_run: bool, like: str | None) -> Mode:
    """`like` never acts on old input for real."""
    if preview and dry_run:
        raise BadInput("invalid-input", "A run is a preview or a dry run.", "Leave out one.")
    if preview:
        return Mode.PREVIEW
    return Mode.DRY_RUN if dry_run or like is not None else Mode.PRODUCTION


def origin_of(
    engine: Engine, like: str | None, continues: str | None = None, say: str | None = None
) -> Origin | None:
    if like is not None and continues is not None:
        message = "A run that continues another has that one's input."
        raise BadInput("invalid-input", message, "Leave out --like or --continue.")
    if say is not None and not continues:
        raise BadInput("invalid-input", "--say is for a run that goes on.", "Add --continue RUN.")
    if (typed := like if continues is None else continues) is None:
        return None
    said = engine.instance.secrets().redact(storable(say or "").strip()) or None
    with engine.write() as ctx:
        reaping.reap_if_no_daemon(ctx)
        earlier_id = (origins.expand_id if continues else history.expand_id)(ctx.tx, typed)
        is_afresh = origins.has_only_its_event(ctx.tx, earlier_id)
    if is_afresh and said:
        message = f"The run {earlier_id[:8]} sent no prompt, so there is nothing to --say to."
        raise BadInput("invalid-input", message, "Leave that out, and its event is run again.")
    return Origin(earlier_id=earlier_id, continues=bool(continues) and not is_afresh, said=said)


def run(
    engine: Engine,
    coordinator: Coordinator,
    target: Written | None,
    mode: Mode,
    origin: Origin | None = None,
) -> FullRun:
    """Run an applied automation, or a file or dict, whose schedule stays inactive."""
    sealed, is_applied = _meant(engine, target, origin)
    definition = sealed.definition

    def submit(ctx: WriteContext, requester: str) -> str:
        if is_applied:
            changes.require_turned_on(applied.find(ctx.tx, definition.id), mode)
        else:
            namesake = applied.by_id(ctx.tx, [definition.id]).get(definition.id)
            if namesake and namesake.state is not AutomationState.DELETED:
                changes.require_owned_by(namesake, None)
            definitions.save(ctx.tx, [sealed])
            grants.give(ctx.tx, [definition.grant(Initiator.FOREGROUND)], audit.OWNER)
        run_id = requests.submit(
            ctx, definition, sealed.digest, trigger=Trigger.MANUAL, mode=mode, requester=requester
        )
        if not is_applied:
            previous.mark_trial(ctx.tx, run_id)
        if origin:
            origins.attach(ctx.tx, run_id, origin)
        return run_id

    return coordinator.run_in_foreground(definition.id, submit)


def queue_continuation(engine: Engine, typed: str, say: str, key: str | None) -> FullRun:
    """`run --continue`, left to the daemon. The same key and words again queue nothing."""
    origin = origin_of(engine, None, typed, say)
    assert origin is not None
    with engine.write() as ctx:
        tx = ctx.tx
        definition, digest, is_of_a_file = _job_to_queue(tx, origin.earlier_id)
        origins.require_usable(tx, origin, definition, engine.wiring.driven)
        run_id = requests.submit(
            ctx,
            definition,
            digest,
            trigger=Trigger.MANUAL,
            mode=Mode.PRODUCTION,
            requester=None,
            key=derive_id(origin.earlier_id, origin.said or "", triggers.checked_key(key)),
        )
        if origins.find(tx, run_id) is None:
            origins.attach(tx, run_id, origin)
            if is_of_a_file:
                previous.mark_trial(tx, run_id)
                audit.record(tx, [audit.Event(audit.OWNER, "grant", f"run:{run_id}", "done")])
        # A skip raises and is not recorded, so the same request can be made again later.
        return requests.outcome(tx, run_id, definition.id)


def _job_to_queue(tx: Tx, earlier_id: str) -> tuple[Definition, str, bool]:
    """What goes on from that work, its digest, and whether it is a job that was never applied."""
    if job := origins.job_after_runbook(tx, earlier_id):
        return job, seal(job).digest, True
    earlier = history.full(tx, earlier_id)
    automation = applied.by_id(tx, [earlier.automation_id]).get(earlier.automation_id)
    is_applied = automation and automation.state is not AutomationState.DELETED
    is_of_a_file = previous.is_trial(tx, earlier_id) and not is_applied
    if is_of_a_file and earlier.definition and earlier.digest:
        return earlier.definition, earlier.digest, True
    automation = applied.find(tx, earlier.automation_id)
    changes.require_turned_on(automation, Mode.PRODUCTION)
    return automation.readable_definition(), automation.digest, False


def probe(engine: Engine, coordinator: Coordinator, typed: str) -> FullRun:
    with engine.instance.ledger.read() as tx:
        automation_id = applied.find(tx, typed).id

    def submit(ctx: WriteContext, requester: str) -> str:
        automation = applied.find(ctx.tx, automation_id)
        operation = uuid.uuid4().hex
        armed = requests.arm_probe(
            ctx, automation, operation_id=operation, actor=audit.OWNER, requester=requester
        )
        return armed.run_id

    return coordinator.run_in_foreground(automation_id, submit)


def cancel(engine: Engine, typed: str) -> FullRun:
    with engine.write() as ctx:
        run_id = history.expand_id(ctx.tx, typed)
        requests.cancel(ctx, run_id)
        run = history.full(ctx.tx, run_id)
    queues.tell_workers(engine)
    return run


def show_prompt(engine: Engine, target: Written | None, origin: Origin | None = None) -> Prompt:
    """What a run would send now. Only `context` is run."""
    sealed, is_applied = _meant(engine, target, origin)
    definition = sealed.definition
    if not isinstance(definition.work, AgentWork):
        message = f"{definition.id} is a {definition.work.kind}, which has no prompt of its own."
        raise BadInput("no-prompt", message, "Leave out --show-prompt.")
    with engine.instance.ledger.read() as tx:
        last_success = previous.find(tx, definition, for_trial=not is_applied)
        notes = memory.given_to(tx, definition)
        (additions,) = engine.wiring.additions(tx, [definition])
    snapshot = Snapshot(
        run_id=uuid.uuid4().hex,
        attempt=1,
        trigger=Trigger.MANUAL,
        mode=Mode.PREVIEW,
        scheduled_at=tx.now,
        digest=sealed.digest,
        definition=definition,
        previous=last_success,
        additions=additions,
        notes=notes,
    )
    if origin:
        with engine.instance.ledger.read() as tx:
            origins.add_to(tx, snapshot, origin)
    rehearsal = engine.pool.call(
        rehearse(snapshot, engine.instance.secrets(), engine.instance.home, engine.instance.clock)
    )
    if failure := rehearsal.failure:
        raise Refused(failure.code, failure.message, failure.remedy)
    return Prompt(definition.work.agent.instructions, rehearsal.prompt())


def _meant(engine: Engine, target: Written | None, origin: Origin | None) -> tuple[Sealed, bool]:
    if target is not None:
        sealed, is_applied = _locate(engine, target)
    elif origin:
        sealed, is_applied = _job_of(engine, origin.earlier_id)
    else:
        remedy = "Give a file or an id, or --continue RUN."
        raise BadInput("invalid-input", "Say what to run.", remedy)
    if origin:
        with engine.instance.ledger.read() as tx:
            origins.require_usable(tx, origin, sealed.definition, engine.wiring.driven)
    return sealed, is_applied


def _job_of(engine: Engine, run_id: str) -> tuple[Sealed, bool]:
    """The automation as it is applied now, or else the file as it was when it was run."""
    with engine.instance.ledger.read() as tx:
        if job := origins.job_after_runbook(tx, run_id):
            return seal(job), False
        run = history.full(tx, run_id)
        is_of_a_file = previous.is_trial(tx, run_id)
    if run.definition and is_of_a_file:
        return seal(run.definition), False
    return _locate(engine, run.automation_id)


def _locate(engine: Engine, target: Written) -> tuple[Sealed, bool]:
    """The definition that is meant, and whether it is an applied one. An exact id wins."""
    if isinstance(target, str):
        looks_like_file = (
            "/" in target or target.lower().endswith(SUFFIXES) or Path(target).is_file()
        )
        with engine.instance.ledger.read() as tx:
            exact = applied.by_id(tx, [target]).get(target) if target.isprintable() else None
            if not looks_like_file or (exact and exact.state is not AutomationState.DELETED):
                found = applied.find(tx, target)
                return replace(seal(found.readable_definition()), digest=found.digest), True
    return checking.to_run(engine, target), False
