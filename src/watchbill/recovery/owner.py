"""The owner's operations on recovery: enabling, previewing, disabling and reading it."""

import os
import secrets
import uuid
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import count
from math import ceil
from pathlib import Path

from watchbill.automations.definitions import applied
from watchbill.automations.definitions.resolve import resolve_scope
from watchbill.automations.engine import Engine
from watchbill.automations.runs import history
from watchbill.automations.states import AutomationState
from watchbill.automations.write_context import WriteContext
from watchbill.base.durations import format_duration, parse_duration
from watchbill.base.errors import BadInput, Refused, suggest
from watchbill.base.records import Record
from watchbill.base.userfiles import user_path
from watchbill.config import Config
from watchbill.config.recovery import JobState
from watchbill.ledger import Tx
from watchbill.policy import halt
from watchbill.recovery import activation, attestation, health, intents, jobfile, plans, report
from watchbill.recovery.health import RecoveryCounters
from watchbill.recovery.intents import Receipt
from watchbill.recovery.plans import SYSTEM_OWNER, Plan
from watchbill.recovery.states import RunState
from watchbill.schedule import describe

DEFAULT_INTERVAL = "15m"


class JobView(Record):
    name: str
    id: str
    """That of its automation."""
    state: str
    """`paused`, `preview`, `active` or `refused`."""
    refusal: str | None
    workspace: str
    preset: str
    schedule: str
    retire_guidance: bool
    nonce: str
    plan_digest: str | None
    proven: bool
    next_at: datetime | None
    last_preview: Receipt | None
    last_run: Receipt | None


class Status(RecoveryCounters):
    jobs: tuple[JobView, ...]
    uncovered: tuple[applied.Scope, ...]
    """Those that have an automation, and no active job."""


def enable(
    engine: Engine,
    name: str | None = None,
    *,
    workspace: Path | None = None,
    preset: str | None = None,
    every: str | None = None,
    deliver_to: str | None = None,
    retire_guidance: bool = True,
) -> Receipt:
    """Set a job up, preview it and, if the receipt says that it succeeded, activate it.

    With no name, the job is the one for the workspace, which by default is the current folder. What
    is not given stays as it is, except that the job gets the whole catalog unless `retire_guidance`
    is false. A plan that is not proven gets a new nonce.
    """
    home, config = engine.instance.home, engine.instance.config.load()
    scope = resolve_scope(workspace or Path(), preset or "default", config)
    name = _meant(name.strip(), config) if name else _name_for(scope, config, home.path)
    is_new = name not in config.recovery
    fresh = {"state": JobState.PREVIEW.value, "nonce": secrets.token_hex(6)}
    asked = {
        "workspace": scope.workspace if is_new or workspace else None,
        "preset": scope.preset if preset else None,
        **(_timing(every or DEFAULT_INTERVAL) if is_new or every else {}),
        "deliver_to": deliver_to,
        "retire_guidance": retire_guidance,
    }
    values = {key: value for key, value in asked.items() if value is not None}
    text, wanted = jobfile.edited(home, name, fresh | values)
    with engine.write() as ctx:
        halt.require_lifted(ctx.tx)
        plan = _plan(replace(ctx, config=wanted), name, home.path)
        if not is_new and plans.is_proven(ctx.tx, replace(plan, job=config.recovery[name])):
            text, _ = jobfile.edited(home, name, values)
    jobfile.save(home, text)

    receipt = preview(engine, name)
    if receipt.status is RunState.SUCCEEDED:
        _set(engine, name, {"state": JobState.ACTIVE.value})
    return receipt


def preview(engine: Engine, name: str | None = None) -> Receipt:
    """Plan and verify every step of a job, and change nothing."""
    name = _existing(name, engine.instance.config.load())
    home = engine.instance.home.path
    with engine.write() as ctx:
        plan = _plan(ctx, name, home)
        _settle(ctx, home)
        if not (plan.job.state is JobState.ACTIVE and plans.is_proven(ctx.tx, plan)):
            SYSTEM_OWNER.reconcile(ctx, plan.sealed, AutomationState.PAUSED)
    run = SYSTEM_OWNER.preview(engine, plan.id, digest=plan.sealed.digest, key=uuid.uuid4().hex)
    with engine.write() as ctx:
        _settle(ctx, home)
        found = intents.receipt(ctx.tx, run.run_id)
    if found is None:
        assert run.diagnostic is not None
        raise Refused(run.diagnostic.code, run.diagnostic.message, run.diagnostic.remedy)
    return found


def disable(engine: Engine, name: str | None = None) -> Status:
    _set(engine, _existing(name, engine.instance.config.load()), {"state": JobState.PAUSED.value})
    return status(engine)


def status(engine: Engine) -> Status:
    """How each job stands by `config.toml` as it is now, beside what the last start attested."""
    config = engine.instance.config.load()
    with engine.instance.ledger.read() as tx:
        ctx = WriteContext(tx, config, engine.wiring)
        jobs = [_view(ctx, name, engine.instance.home.path) for name in sorted(config.recovery)]
        active = (job for job in jobs if job.state == JobState.ACTIVE)
        uncovered = report.uncovered(tx, {applied.Scope(j.workspace, j.preset) for j in active})
        return Status(**dict(health.examine(tx)[0]), jobs=tuple(jobs), uncovered=uncovered)


def receipt(tx: Tx, typed: str) -> Receipt:
    found = intents.receipt(tx, history.expand_id(tx, typed))
    if found is None:
        message = f"The run {typed!r} has no receipt: it is not recovery's, or it was pruned."
        raise BadInput("not-found", message, "`watchbill recovery status` shows the latest.")
    return found


def _plan(ctx: WriteContext, name: str, home: Path) -> Plan:
    """The plan of a job, if it is fit for a preview."""
    job = ctx.config.recovery[name].but(state=JobState.PREVIEW)
    plan, refusal = activation.assess(ctx, name, job, home)
    if refusal:
        raise refusal
    assert plan is not None
    return replace(plan, job=ctx.config.recovery[name])


def _set(engine: Engine, name: str, values: Mapping[str, object]) -> None:
    home = engine.instance.home
    jobfile.save(home, jobfile.edited(home, name, values)[0])
    with engine.write() as ctx:
        _settle(ctx, home.path)


def _settle(ctx: WriteContext, home: Path) -> None:
    generation = attestation.current(ctx.tx).generation or attestation.start(ctx.tx)
    activation.settle(ctx, generation, home)


def _timing(every: str) -> dict[str, object]:
    """A schedule, and a budget with room for as many manual runs again."""
    try:
        interval = parse_duration(every)
    except ValueError as error:
        raise BadInput("invalid-input", str(error), "Nothing was changed.") from None
    budget = {"runs": 2 * ceil(timedelta(days=1) / interval), "per": "1d"}
    return {"schedule": {"every": format_duration(interval)}, "budget": budget}


def _name_for(scope: applied.Scope, config: Config, home: Path) -> str:
    for name, job in config.recovery.items():
        folder = os.path.realpath(home / user_path(job.workspace))
        if (folder, job.preset) == (scope.workspace, scope.preset):
            return name
    names = ("main" if number == 1 else f"job-{number}" for number in count(1))
    return next(name for name in names if name not in config.recovery)


def _meant(typed: str, config: Config) -> str:
    """The id of a job's automation stands for that job's name."""
    by_id = plans.job_name(typed)
    return by_id if by_id in config.recovery and typed not in config.recovery else typed


def _existing(typed: str | None, config: Config) -> str:
    """The job that is meant. An only job needs no naming."""
    if not config.recovery:
        message = "There is no recovery job."
        raise BadInput("not-found", message, "Set one up with `watchbill recovery enable`.")
    if typed is None and len(config.recovery) == 1:
        return next(iter(config.recovery))
    if (name := _meant(typed or "", config)) in config.recovery:
        return name
    message = f"There is no recovery job {typed!r}." if typed else "Name the job."
    raise BadInput("not-found", message, suggest(typed or "", config.recovery))


def _view(ctx: WriteContext, name: str, home: Path) -> JobView:
    tx, job, job_id = ctx.tx, ctx.config.recovery[name], plans.automation_id(name)
    plan, refusal = activation.assess(ctx, name, job, home)
    present = applied.by_id(tx, [job_id]).get(job_id)
    return JobView(
        name=name,
        id=job_id,
        state=attestation.REFUSED if refusal else job.state,
        refusal=str(refusal) if refusal else None,
        workspace=plan.scope.workspace if plan else str(job.workspace),
        preset=job.preset,
        schedule=describe(job.schedule.resolved()),
        retire_guidance=job.retire_guidance,
        nonce=job.nonce,
        plan_digest=plan.digest if plan else None,
        proven=plan is not None and plans.is_proven(tx, plan),
        next_at=present.due_at if present and not refusal else None,
        last_preview=intents.latest(tx, job_id, preview=True),
        last_run=intents.latest(tx, job_id, preview=False),
    )
