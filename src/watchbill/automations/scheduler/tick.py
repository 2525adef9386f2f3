"""One tick, which is one transaction.

It records finished work, renews leases, sweeps if it holds duty, and claims and starts more
work. It changes nothing in memory and begins no work: the coordinator does both from the `Commit`,
afterwards. A tick that fails can therefore simply be repeated, with its receipts intact.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from watchbill.automations.definitions import applied
from watchbill.automations.definitions.applied import SchedulePosition
from watchbill.automations.dispatch import admission, claims
from watchbill.automations.dispatch.materialise import materialise
from watchbill.automations.dispatch.outcomes import Ending
from watchbill.automations.dispatch.putting_off import put_off_or_conclude
from watchbill.automations.executors.executor import Snapshot
from watchbill.automations.executors.remote import Handover, Reading
from watchbill.automations.remote import handovers, queues
from watchbill.automations.runs import tasks
from watchbill.automations.runs.tasks import Claim, Task
from watchbill.automations.scheduler import duties, reaping
from watchbill.automations.scheduler.duties import HeldDuty
from watchbill.automations.scheduler.jobs import Job, RemoteJob, ignored_cancel
from watchbill.automations.write_context import WriteContext

Held = Mapping[str, Job | RemoteJob]


@dataclass(frozen=True)
class Orders:
    """What a coordinator is there to do."""

    horizon: datetime | None = None
    """When draining: slots after this moment are left alone."""
    requester: str | None = None
    """In the foreground: this process's name on the one task that it runs, in place of duty."""
    requested: str | None = None
    stopping: bool = False


@dataclass
class Commit:
    """What a tick's transaction did."""

    now: datetime
    duty: HeldDuty | None = None
    held: dict[str, Task] = field(default_factory=dict)
    """The claims that are still ours and still unfinished."""
    ended: list[Ending] = field(default_factory=list)
    due: Sequence[SchedulePosition] = ()
    """The automations whose slots it looked at."""
    preparing: list[Claim] = field(default_factory=list)
    starting: list[tuple[Claim, Snapshot]] = field(default_factory=list)
    following: list[tuple[Claim, Handover]] = field(default_factory=list)
    """Attempts for workers: new ones, and those taken over from another process."""
    readings: list[tuple[Claim, Reading]] = field(default_factory=list)
    busy: bool = False
    """Whether another tick may find more to do at once."""
    request_is_live: bool = False
    """Whether the requested task is still live."""
    next_due: datetime | None = None


def tick(ctx: WriteContext, orders: Orders, duty: HeldDuty | None, jobs: Held) -> Commit:
    commit = Commit(ctx.tx.now)
    _tend_jobs(ctx, orders, jobs, commit)
    if orders.requester:
        commit.request_is_live = _keep_requested(ctx, orders)
    elif duty or not orders.stopping:
        _tend_duty(ctx, orders, duty, commit)
    if ctx.config.temporal:
        _oversee_workers(ctx, orders, jobs, commit)
    _dispatch(ctx, orders, jobs, commit)
    return commit


def _tend_jobs(ctx: WriteContext, orders: Orders, jobs: Held, commit: Commit) -> None:
    """Record finished work, and renew the leases of the rest."""
    unwanted, remote = [], []
    for task in tasks.still_held(ctx.tx, [job.claim.task for job in jobs.values()]).values():
        job = jobs[task.id]
        if not job.started and (orders.stopping or task.cancel_reason):
            unwanted.append(task)
        elif isinstance(job, RemoteJob):
            remote.append((task, job))
        elif job.receipt:
            commit.ended.append(Ending(task, job.claim.definition, job.receipt))
        elif job.given_up:
            receipt = ignored_cancel(job.cancel.reason)
            commit.ended.append(Ending(task, job.claim.definition, receipt, may_retry=False))
        else:
            commit.held[task.id] = task
    if remote:
        _tend_remote_jobs(ctx, orders, remote, commit)
    commit.ended = put_off_or_conclude(ctx, commit.ended)
    reaping.give_back(ctx, unwanted)
    _renew(ctx, list(commit.held.values()))


def _tend_remote_jobs(
    ctx: WriteContext, orders: Orders, jobs: list[tuple[Task, RemoteJob]], commit: Commit
) -> None:
    blocked = []
    for task, job in jobs:
        if reading := job.reading:
            commit.readings.append((job.claim, reading))
        if job.cancel.reason and not task.cancel_reason:  # For whoever may have to finish it.
            tasks.request_cancel(ctx.tx, [task], job.cancel.reason)
        if job.handover and (report := job.report):
            handovers.audit_calls(ctx.tx, job.handover, report)
            handovers.forget(ctx.tx, [task])
            # Nobody is left to run the retry of a task whose requester has gone.
            may_retry = report.may_retry and (job.requested or not task.requester)
            commit.ended.append(Ending(task, job.claim.definition, report.receipt, may_retry))
        elif not job.started and reading and reading.blocked:
            blocked.append(task)
        elif not orders.stopping or (job.requested and not job.given_up):
            commit.held[task.id] = task
    queues.record(ctx, commit.readings)
    queues.postpone(ctx, blocked)


def _oversee_workers(ctx: WriteContext, orders: Orders, jobs: Held, commit: Commit) -> None:
    """With the sweep: take over the attempts of other processes, and pass on changes of policy."""
    is_sweeping = commit.duty is not None and commit.duty.swept_at == commit.now
    if orders.stopping or not (is_sweeping or orders.requester):
        return
    if is_sweeping:
        commit.following += handovers.take_over(ctx, commit.held)
    ours = (jobs[task_id] for task_id in commit.held)
    running = [
        (job.claim, job.handover) for job in ours if isinstance(job, RemoteJob) and job.handover
    ]
    handovers.cancel_revoked(ctx, running)


def _keep_requested(ctx: WriteContext, orders: Orders) -> bool:
    """Keep the requested task alive while it waits, and say whether it is still live."""
    assert orders.requested is not None
    task = tasks.by_id(ctx.tx, [orders.requested]).get(orders.requested)
    if task is None or task.requester != orders.requester:
        return False
    if task.is_active:
        return True
    if orders.stopping:
        reaping.give_back(ctx, [task])
        return False
    _renew(ctx, [task])
    reaping.reap_if_no_daemon(ctx)
    return True


def _tend_duty(ctx: WriteContext, orders: Orders, duty: HeldDuty | None, commit: Commit) -> None:
    commit.duty = duties.hold(ctx, duty)
    if commit.duty and not orders.stopping:
        commit.duty, left_unreaped = duties.sweep(ctx, commit.duty)
        commit.due, left_due = materialise(ctx, orders.horizon or ctx.tx.now)
        commit.busy = left_unreaped or left_due
        if not orders.horizon:
            commit.next_due = applied.next_due(ctx.tx)


def _dispatch(ctx: WriteContext, orders: Orders, jobs: Held, commit: Commit) -> None:
    """Claim what there is room for, and start all that needs no more preparing."""
    prepared = _prepared(ctx, jobs, commit)
    ready = claims.hold_back(ctx, prepared, "reserve")
    quick: list[Claim] = []
    slow: list[Claim] = []
    if (commit.duty or orders.requester) and not orders.stopping:
        for claim in _vet_the_next(ctx, orders, commit):
            executor = ctx.wiring.executor_for(claim.definition)
            is_slow = claim.definition.queue or executor.needs_preparing(claim.definition)
            (slow if is_slow else quick).append(claim)
        commit.preparing = claims.claim(ctx, slow)

    started = admission.start(ctx, ready + quick)
    for claim, snapshot in started:
        if claim.definition.queue is None:
            commit.starting.append((claim, snapshot))
        else:
            job = jobs[claim.task.id]
            assert isinstance(job, RemoteJob)
            commit.following.append((claim, handovers.make(ctx, claim, snapshot, job.service)))
    stopped = {each.task.id for each in prepared + quick} - {each.task.id for each, _ in started}
    for task_id in stopped:
        commit.held.pop(task_id, None)
        commit.busy = True


def _prepared(ctx: WriteContext, jobs: Held, commit: Commit) -> list[Claim]:
    prepared = [task for task in commit.held.values() if jobs[task.id].prepared]
    # Read again, because materialising may just have asked for one of them to be cancelled.
    return [
        jobs[task.id].claim._replace(task=task)
        for task in tasks.still_held(ctx.tx, prepared).values()
        if not task.cancel_reason
    ]


def _vet_the_next(ctx: WriteContext, orders: Orders, commit: Commit) -> list[Claim]:
    counted = [task for task in commit.held.values() if task.trigger not in ctx.wiring.driven]
    room = ctx.config.scheduler.max_concurrency - len(counted) - len(commit.following)
    has_swept = commit.duty is not None and commit.duty.swept_at == ctx.tx.now
    # Looking for driven work reads the whole queue.
    picked = claims.pick(ctx, room, orders.requester, commit.due, with_driven=has_swept)
    vetted = claims.vet(ctx, picked)
    commit.busy |= len(vetted) < len(picked)  # Those that were dropped have left room.
    return vetted


def _renew(ctx: WriteContext, held: list[Task]) -> None:
    scheduler = ctx.config.scheduler
    fresh = ctx.tx.now + scheduler.task_lease
    ageing = [
        task
        for task in held
        if task.lease_ends_at and abs(fresh - task.lease_ends_at) >= scheduler.renew_every
    ]
    tasks.renew(ctx.tx, ageing, scheduler.task_lease)
