"""Bringing recovery's automations into line with `config.toml`.

A job's definition is active only while the job is `active` and its present plan is proven. A
preview runs on the paused definition, so no production slot can come due during it, even after a
crash.
"""

from pathlib import Path

from watchbill.automations.definitions import applied
from watchbill.automations.dispatch import requests
from watchbill.automations.engine import Engine
from watchbill.automations.incidents import incidents
from watchbill.automations.states import AutomationState, Mode, Trigger
from watchbill.automations.write_context import Step
from watchbill.base.errors import BadInput, Refused, WatchbillError
from watchbill.config.recovery import JobState, RecoveryJob
from watchbill.policy import halt
from watchbill.recovery import attestation, intents, plans
from watchbill.recovery.attestation import REFUSED, AttestedJob
from watchbill.recovery.plans import KEEPER, Plan
from watchbill.schedule import Timetable

_INCIDENT_PREFIX = "refused-"


def tend(engine: Engine) -> None:
    """The daemon's chore. The generation commits first, so a start that fails attests nothing."""
    with engine.step() as step:
        generation = attestation.start(step.tx)
    with engine.step() as step:
        settle(step, generation, engine.station.home.path, queue_previews=True)


def settle(step: Step, generation: int, home: Path, *, queue_previews: bool = False) -> None:
    """Reconcile every job and attest to it, unless a later start has come."""
    tx = step.tx
    if attestation.current(tx).generation != generation:
        return
    intents.end_overdue(tx)
    attested = []
    for name, job in step.config.recovery.items():
        plan, refusal = assess(step, name, job, home)
        job_id = plans.automation_id(name)
        if refusal:
            _refuse(step, job_id, plan, refusal)
        elif plan and job.state is not JobState.PAUSED:
            _install(step, plan, queue_preview=queue_previews)
        else:
            _rest(step, job_id)
        state = REFUSED if refusal else job.state.value
        digest = plan.digest if plan else None
        attested.append(AttestedJob(id=job_id, state=state, nonce=job.nonce, plan_digest=digest))
    for own in applied.present(tx, system_owner=KEEPER.name):
        if plans.job_name(own.id) not in step.config.recovery:
            _rest(step, own.id)
    attestation.write(tx, generation, attested)


def assess(
    step: Step, name: str, job: RecoveryJob, home: Path
) -> tuple[Plan | None, WatchbillError | None]:
    """A job's plan, where one can be made, and why the job cannot have the state that it asks."""
    plan = None
    try:
        _require_id_is_ours(step, plans.automation_id(name))
        plan = _with_time_left(step, plans.make(step, name, job, home))
        if job.state is JobState.ACTIVE:
            plans.require_proof(step.tx, plan)
        plans.require_fresh_nonce(step.tx, plan)
    except (BadInput, Refused) as error:
        return plan, None if job.state is JobState.PAUSED else error
    return plan, None


def _with_time_left(step: Step, plan: Plan) -> Plan:
    schedule, now = plan.definition.schedule, step.tx.now
    if schedule is None or Timetable(schedule, plan.id, now).next_after(now) is None:
        message = f"The schedule of {plan.id} has no time left to run at."
        raise BadInput("schedule-is-over", message, "Give it a recurring one in config.toml.")
    return plan


def _require_id_is_ours(step: Step, job_id: str) -> None:
    found = applied.by_id(step.tx, [job_id]).get(job_id)
    if found and found.state is not AutomationState.DELETED and found.system_owner != KEEPER.name:
        message = f"One of your automations has the id {job_id!r}."
        raise Refused("id-taken", message, "Give the recovery job another name.")


def _install(step: Step, plan: Plan, *, queue_preview: bool) -> None:
    active = plan.job.state is JobState.ACTIVE
    KEEPER.reconcile(
        step, plan.sealed, AutomationState.ACTIVE if active else AutomationState.PAUSED
    )
    incident = incidents.unresolved(step.tx, [plan.id]).get(plan.id)
    if incident and incident.code.startswith(_INCIDENT_PREFIX):
        incidents.resolve(step, plan.id)
    if queue_preview and not (plans.is_proven(step.tx, plan) or halt.current(step.tx)):
        requests.submit(
            step,
            plan.definition,
            plan.sealed.digest,
            trigger=Trigger.SYSTEM,
            mode=Mode.PREVIEW,
            attendant=None,
            key=f"{plan.digest} {plan.job.nonce}",
        )


def _refuse(step: Step, job_id: str, plan: Plan | None, refusal: WatchbillError) -> None:
    if plan and _own(step, job_id) is None:
        KEEPER.reconcile(step, plan.sealed, AutomationState.PAUSED)
    own = _pause(step, job_id)
    definition = plan.definition if plan else own and own.definition
    code = _INCIDENT_PREFIX + refusal.code
    incident = incidents.unresolved(step.tx, [job_id]).get(job_id)
    if own and definition and not (incident and incident.code == code):
        remedy = f"`watchbill recovery status` says why. {plans.how_to_enable(job_id)}"
        incidents.report(step, definition, own.digest, code, remedy)


def _rest(step: Step, job_id: str) -> None:
    """For a job that is paused or gone, whose incident no success could ever resolve."""
    if _pause(step, job_id):
        incidents.resolve(step, job_id)


def _pause(step: Step, job_id: str) -> applied.Automation | None:
    if own := _own(step, job_id):
        KEEPER.pause(step, job_id, digest=own.digest, version=own.version)
    return own


def _own(step: Step, job_id: str) -> applied.Automation | None:
    found = applied.by_id(step.tx, [job_id]).get(job_id)
    return found if found and found.system_owner == KEEPER.name else None
