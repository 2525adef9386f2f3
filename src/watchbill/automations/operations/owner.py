"""The owner's acts on automations and their runs, each from its transaction to its answer."""

import uuid
from dataclasses import dataclass, replace
from pathlib import Path

from watchbill.automations.definitions import applied
from watchbill.automations.definitions import store as definitions
from watchbill.automations.definitions.definition import AgentWork, Sealed, seal
from watchbill.automations.definitions.resolve import Draft, Written
from watchbill.automations.dispatch import requests
from watchbill.automations.dispatch.materialise import write_off
from watchbill.automations.engine import Engine
from watchbill.automations.executors.agent import AgentRun
from watchbill.automations.executors.executor import Snapshot
from watchbill.automations.operations import changes
from watchbill.automations.remote import queues
from watchbill.automations.runs import history
from watchbill.automations.runs.history import FullRun
from watchbill.automations.scheduler.coordinator import Coordinator
from watchbill.automations.states import AutomationState, Mode, Skip, Trigger
from watchbill.automations.views import summaries
from watchbill.automations.views.summaries import Summary
from watchbill.automations.write_context import Step
from watchbill.base.cancel import CancelSignal
from watchbill.base.errors import BadInput, Refused
from watchbill.config.policy import Initiator
from watchbill.policy import audit, grants
from watchbill.policy import halt as emergency
from watchbill.policy.halt import Halt

MAX_REASON_LENGTH = 1000


@dataclass(frozen=True)
class Prompt:
    instructions: str
    prompt: str


def set_state(
    engine: Engine, typed: str, state: AutomationState, expected_version: int | None
) -> Summary:
    with engine.step() as step:
        automation = applied.find(step.tx, typed)
        changes.require_owned_by(automation, None)
        if expected_version is not None:
            changes.require_version(automation.id, automation.version, expected_version)
        changes.set_state(step, automation, state, audit.OWNER)
        return summaries.summarise(applied.by_id(step.tx, [automation.id])[automation.id])


def run(engine: Engine, coordinator: Coordinator, target: Written, mode: Mode) -> FullRun:
    """Run an applied automation, or a file or dict, whose schedule stays inactive."""
    sealed, is_applied = _locate(engine, target)
    definition = sealed.definition

    def submit(step: Step, attendant: str) -> str:
        if not is_applied:
            namesake = applied.by_id(step.tx, [definition.id]).get(definition.id)
            if namesake and namesake.state is not AutomationState.DELETED:
                changes.require_owned_by(namesake, None)
            definitions.save(step.tx, [sealed])
            grants.give(step.tx, [definition.grant(Initiator.FOREGROUND)], audit.OWNER)
        return requests.submit(
            step, definition, sealed.digest, trigger=Trigger.MANUAL, mode=mode, attendant=attendant
        )

    return coordinator.attend(definition.id, submit)


def probe(engine: Engine, coordinator: Coordinator, typed: str) -> FullRun:
    with engine.station.ledger.read() as tx:
        automation_id = applied.find(tx, typed).id

    def submit(step: Step, attendant: str) -> str:
        automation = applied.find(step.tx, automation_id)
        operation = uuid.uuid4().hex
        armed = requests.arm_probe(
            step, automation, operation_id=operation, actor=audit.OWNER, attendant=attendant
        )
        return armed.run_id

    return coordinator.attend(automation_id, submit)


def cancel(engine: Engine, typed: str) -> FullRun:
    with engine.step() as step:
        run_id = history.expand_id(step.tx, typed)
        requests.cancel(step, run_id)
        run = history.full(step.tx, run_id)
    queues.tell_workers(engine)
    return run


def halt(engine: Engine, reason: str) -> Halt:
    try:
        reason = engine.station.secrets().redact(reason) if reason else ""
    except BadInput:  # Nothing may stand in the way of a halt.
        reason = "The reason was left out, because secrets.env cannot be read."
    with engine.step() as step:
        stop = emergency.engage(step.tx, reason[:MAX_REASON_LENGTH])
        requests.stop_everything(step)
    queues.tell_workers(engine)
    return stop


def unhalt(engine: Engine) -> bool:
    with engine.step() as step:
        if emergency.current(step.tx):
            # With no daemon to skip them, the slots of the halt would now count as misfires.
            due = applied.due(step.tx, step.tx.now, None)
            write_off(step, due, step.tx.now, Skip.HALTED)
        return emergency.lift(step.tx)


def show_prompt(engine: Engine, target: Written) -> Prompt:
    """What a run would send now. Only `context` is run."""
    sealed, _ = _locate(engine, target)
    definition = sealed.definition
    if not isinstance(definition.work, AgentWork):
        message = f"{definition.id} is a {definition.work.kind}, which has no prompt of its own."
        raise BadInput("no-prompt", message, "Leave out --show-prompt.")
    with engine.station.ledger.read() as tx:
        previous = history.previous(tx, definition)
        (additions,) = engine.wiring.additions(tx, [definition])
    snapshot = Snapshot(
        run_id=uuid.uuid4().hex,
        attempt=1,
        trigger=Trigger.MANUAL,
        mode=Mode.PREVIEW,
        scheduled_at=tx.now,
        digest=sealed.digest,
        definition=definition,
        previous=previous,
        additions=additions,
    )
    rehearsal = AgentRun(snapshot, engine.station.secrets(), CancelSignal())
    engine.crew.call(rehearsal.rehearse())
    if failure := rehearsal.failure:
        raise Refused(failure.code, failure.message, failure.remedy)
    return Prompt(definition.work.agent.instructions, rehearsal.prompt())


def _locate(engine: Engine, target: Written) -> tuple[Sealed, bool]:
    """The definition that is meant, and whether it is an applied one. An exact id wins."""
    if isinstance(target, str):
        looks_like_file = (
            "/" in target or target.lower().endswith(".toml") or Path(target).is_file()
        )
        with engine.station.ledger.read() as tx:
            exact = applied.by_id(tx, [target]).get(target) if target.isprintable() else None
            if not looks_like_file or (exact and exact.state is not AutomationState.DELETED):
                found = applied.find(tx, target)
                return replace(seal(found.readable_definition()), digest=found.digest), True
    return engine.resolve(Draft.read(target))[0], False
