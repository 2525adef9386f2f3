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
from watchbill.automations.write_context import WriteContext
from watchbill.base.errors import BadInput, Refused, WatchbillError
from watchbill.config.recovery import JobState, RecoveryJob
from watchbill.policy import halt
from watchbill.recovery import attestation, intents, plans
from watchbill.recovery.attestation import REFUSED, AttestedJob
from watchbill.recovery.plans import SYSTEM_OWNER, Plan
from watchbill.schedule import Timetable

_INCIDENT_PREFIX = "refused-"


def tend(engine: Engine) -> None:
    """The daemon's chore. The generation commits first, so a start that fails attests nothing."""
    with engine.write() as ctx:
        generation = attestation.start(ctx.tx)
    with engine.write() as ctx:
        settle(ctx, generation, engine.instance.home.path, queue_previews=True)


def settle(ctx: WriteContext, generation: int, home: Path, *, queue_previews: bool = False) -> None:
    """Reconcile every job and attest to it, unless a later start has come."""
    tx = ctx.tx
    if attestation.current(tx).generation != generation:
        return
    intents.end_overdue(tx)
    attested = []
    for name, job in ctx.config.recovery.items():
        plan, refusal = assess(ctx, name, job, home)
        job_id = plans.automation_id(name)
        if refusal:
            _refuse(ctx, job_id, plan, refusal)
        elif plan and job.state is not JobState.PAUSED:
            _install(ctx, plan, queue_preview=queue_previews)
        else:
            _rest(ctx, job_id)
        state = REFUSED if refusal else job.state.value
        digest = plan.digest if plan else None
        attested.append(AttestedJob(id=job_id, state=state, nonce=job.nonce, plan_digest=digest))
    for own in applied.present(tx, system_owner=SYSTEM_OWNER.name):
        if plans.job_name(own.id) not in ctx.config.recovery:
            _rest(ctx, own.id)
    attestation.write(tx, generation, attested)


def assess(
    ctx: WriteContext, name: str, job: RecoveryJob, home: Path
) -> tuple[Plan | None, WatchbillError | None]:
    """A job's plan, where one can be made, and why the job cannot have the state that it asks."""
    plan = None
    try:
        _require_id_is_ours(ctx, plans.automation_id(name))
        plan = _with_time_left(ctx, plans.make(ctx, name, job, home))
        if job.state is JobState.ACTIVE:
            plans.require_proof(ctx.tx, plan)
        plans.require_fresh_nonce(ctx.tx, plan)
    except (BadInput, Refused) as error:
        return plan, None if job.state is JobState.PAUSED else error
    return plan, None


def _with_time_left(ctx: WriteContext, plan: Plan) -> Plan:
    schedule, now = plan.definition.schedule, ctx.tx.now
    if schedule is None or Timetable(schedule, plan.id, now).next_after(now) is None:
        message = f"The schedule of {plan.id} has no time left to run at."
        raise BadInput("schedule-is-over", message, "Give it a recurring one in config.toml.")
    return plan


def _require_id_is_ours(ctx: WriteContext, job_id: str) -> None:
    found = applied.by_id(ctx.tx, [job_id]).get(job_id)
    if (
        found
        and found.state is not AutomationState.DELETED
        and found.system_owner != SYSTEM_OWNER.name
    ):
        message = f"One of your automations has the id {job_id!r}."
        raise Refused("id-taken", message, "Give the recovery job another name.")


def _install(ctx: WriteContext, plan: Plan, *, queue_preview: bool) -> None:
    active = plan.job.state is JobState.ACTIVE
    SYSTEM_OWNER.reconcile(
        ctx, plan.sealed, AutomationState.ACTIVE if active else AutomationState.PAUSED
    )
    incident = incidents.unresolved(ctx.tx, [plan.id]).get(plan.id)
    if incident and incident.code.startswith(_INCIDENT_PREFIX):
        incidents.resolve(ctx, plan.id)
    if queue_preview and not (plans.is_proven(ctx.tx, plan) or halt.current(ctx.tx)):
        requests.submit(
            ctx,
            plan.definition,
            plan.sealed.digest,
            trigger=Trigger.SYSTEM,
            mode=Mode.PREVIEW,
            requester=None,
            key=f"{plan.digest} {plan.job.nonce}",
        )


def _refuse(ctx: WriteContext, job_id: str, plan: Plan | None, refusal: WatchbillError) -> None:
    if plan and _own(ctx, job_id) is None:
        SYSTEM_OWNER.reconcile(ctx, plan.sealed, AutomationState.PAUSED)
    own = _pause(ctx, job_id)
    definition = plan.definition if plan else own and own.definition
    code = _INCIDENT_PREFIX + refusal.code
    incident = incidents.unresolved(ctx.tx, [job_id]).get(job_id)
    if own and definition and not (incident and incident.code == code):
        remedy = f"`watchbill recovery status` says why. {plans.how_to_enable(job_id)}"
        incidents.report(ctx, definition, own.digest, code, remedy)


def _rest(ctx: WriteContext, job_id: str) -> None:
    """For a job that is paused or gone, whose incident no success could ever resolve."""
    if _pause(ctx, job_id):
        incidents.resolve(ctx, job_id)


def _pause(ctx: WriteContext, job_id: str) -> applied.Automation | None:
    if own := _own(ctx, job_id):
        SYSTEM_OWNER.pause(ctx, job_id, digest=own.digest, version=own.version)
    return own


def _own(ctx: WriteContext, job_id: str) -> applied.Automation | None:
    found = applied.by_id(ctx.tx, [job_id]).get(job_id)
    return found if found and found.system_owner == SYSTEM_OWNER.name else None
