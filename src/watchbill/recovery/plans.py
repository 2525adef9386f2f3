"""Plans: a job with nothing left to look up, under the digest that a preview proves."""

from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import sqlalchemy as sa

from watchbill.automations.definitions import applied
from watchbill.automations.definitions.applied import Scope
from watchbill.automations.definitions.definition import Definition, RoutineWork, Sealed, seal
from watchbill.automations.definitions.form import AutomationForm
from watchbill.automations.definitions.funding import funding_for
from watchbill.automations.definitions.resolve import Draft, resolve
from watchbill.automations.definitions.routines import Routines
from watchbill.automations.operations.system import SystemOwner
from watchbill.automations.write_context import WriteContext
from watchbill.base.digests import digest
from watchbill.base.errors import Refused
from watchbill.base.userfiles import Source
from watchbill.config.automations import RetrySafety
from watchbill.config.recovery import RecoveryJob
from watchbill.ledger import Tx
from watchbill.policy import owners
from watchbill.recovery.states import CATALOG_DIGEST, CATALOG_VERSION, RunState, StepName
from watchbill.recovery.tables import runs
from watchbill.schedule import Schedule

SYSTEM_OWNER = SystemOwner("recovery")
WORK = RoutineWork(
    routine="watchbill.recovery", version=CATALOG_VERSION, catalog_digest=CATALOG_DIGEST
)
SLACK = timedelta(seconds=10)

_ID_PREFIX = "recovery-"


@dataclass(frozen=True)
class Plan:
    job: RecoveryJob
    sealed: Sealed
    owner_version: int
    digest: str
    """Covers the scope, owner, route, schedule, budget, timeouts, catalog and what is allowed."""

    @property
    def definition(self) -> Definition:
        return self.sealed.definition

    @property
    def id(self) -> str:
        return self.definition.id

    @property
    def scope(self) -> Scope:
        return Scope(self.definition.workspace, self.definition.preset)


def automation_id(name: str) -> str:
    return _ID_PREFIX + name


def job_name(job_id: str) -> str:
    return job_id.removeprefix(_ID_PREFIX)


def time_for_a_run(job: RecoveryJob) -> timedelta:
    """Each step plans once and acts once."""
    return 2 * len(StepName) * job.max_step_duration + SLACK


def make(ctx: WriteContext, name: str, job: RecoveryJob, home: Path) -> Plan:
    owner = owners.require_paired(ctx.tx)
    written = {
        "id": automation_id(name),
        "message": "This gives way to the routine.",
        "workspace": str(job.workspace),
        "approvals_to": job.deliver_to,
        "retry_safety": RetrySafety.IDEMPOTENT,
        "max_retries": 1,
        "retry_backoff": "1s",
        # All of this is in the plan's digest, so none of it may follow a default that can change.
        "limits": {"timeout": time_for_a_run(job), "max_output_tokens": 512},
        "schedule": _schedule(ctx.tx, name, job),
        **{key: getattr(job, key) for key in ("preset", "deliver_to", "budget")},
    }
    source = Source(f"[recovery.{name}] in config.toml")
    draft = Draft(source.validate(AutomationForm, written), source, home)
    definition = resolve(draft, ctx.config, owner, Routines()).definition
    sealed = seal(definition.but(work=WORK))
    funding = funding_for(sealed.definition, ctx.config)
    terms = {
        "definition": sealed.digest,
        "budget": funding.budget.model_dump(mode="json") if funding else None,
        "retire_guidance": job.retire_guidance,
    }
    return Plan(job, sealed, owner.version, digest(terms))


def _schedule(tx: Tx, name: str, job: RecoveryJob) -> Schedule:
    """Unless it names a rule for clock changes, a job keeps the one that it was enabled with."""
    enabled = applied.by_id(tx, [automation_id(name)]).get(automation_id(name))
    before = enabled.definition.schedule if enabled and enabled.definition else None
    if "dst" in job.schedule.model_fields_set or not (before and before.cron and job.schedule.cron):
        return job.schedule
    return job.schedule.but(dst=before.dst)


def configured(ctx: WriteContext, job_id: str, home: Path) -> Plan:
    """The plan that `config.toml` now has for this automation."""
    name = job_name(job_id)
    job = ctx.config.recovery.get(name)
    if job is None or job_id != automation_id(name):
        message = f"{job_id} is not a recovery job in config.toml."
        raise Refused("not-a-job", message, "Set one up with `watchbill recovery enable`.")
    return make(ctx, name, job, home)


def is_proven(tx: Tx, plan: Plan) -> bool:
    return plan.digest in _previewed_under_its_nonce(tx, plan)


def require_proof(tx: Tx, plan: Plan) -> None:
    if not is_proven(tx, plan):
        require_fresh_nonce(tx, plan)
        message = f"This plan of {plan.id} has had no successful preview."
        raise Refused("no-preview", message, how_to_enable(plan.id))


def require_fresh_nonce(tx: Tx, plan: Plan) -> None:
    if _previewed_under_its_nonce(tx, plan) - {plan.digest}:
        message = f"The plan of {plan.id} has changed since its preview, and needs a new nonce."
        raise Refused("plan-changed", message, how_to_enable(plan.id))


def how_to_enable(job_id: str) -> str:
    return f"Preview and activate it: watchbill recovery enable {job_name(job_id)}"


def _previewed_under_its_nonce(tx: Tx, plan: Plan) -> set[str]:
    previews = sa.select(runs.c.plan_digest).filter_by(
        job_id=plan.id, preview=True, nonce=plan.job.nonce, state=RunState.SUCCEEDED
    )
    return {row.plan_digest for row in tx.rows(previews)}
