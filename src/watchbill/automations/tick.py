"""One tick, which is one transaction.

It records finished work, renews leases, stands watch if it holds duty, and claims and starts more
work. It changes nothing in memory and begins no work: the coordinator does both from the `Commit`,
afterwards. A tick that fails can therefore simply be repeated, with its receipts intact.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime

from watchbill.automations import admission, claims, outcomes, reaping, roster, tasks, watch
from watchbill.automations.executor import Snapshot
from watchbill.automations.jobs import Job
from watchbill.automations.outcomes import Ending
from watchbill.automations.receipts import lost
from watchbill.automations.step import Step
from watchbill.automations.tasks import Claim, Task
from watchbill.automations.watch import Watch


@dataclass(frozen=True)
class Orders:
    """What a coordinator is there to do."""

    horizon: datetime | None = None
    """When draining: slots after this moment are left alone."""
    attendant: str | None = None
    """When attending: this process's name on the one task that it runs, in place of duty."""
    attended: str | None = None
    stopping: bool = False


@dataclass
class Commit:
    """What a tick's transaction did."""

    now: datetime
    duty: Watch | None = None
    held: dict[str, Task] = field(default_factory=dict)
    """The claims that are still ours and still unfinished."""
    ended: list[Ending] = field(default_factory=list)
    preparing: list[Claim] = field(default_factory=list)
    starting: list[tuple[Claim, Snapshot]] = field(default_factory=list)
    busy: bool = False
    """Whether another tick may find more to do at once."""
    attending: bool = False
    """Whether the attended task is still live."""
    next_due: datetime | None = None


def tick(step: Step, orders: Orders, duty: Watch | None, jobs: Mapping[str, Job]) -> Commit:
    commit = Commit(step.tx.now)
    _tend_jobs(step, orders, jobs, commit)
    if orders.attendant:
        commit.attending = _tend_attended(step, orders)
    elif duty or not orders.stopping:
        _tend_duty(step, orders, duty, commit)
    _dispatch(step, orders, jobs, commit)
    return commit


def _tend_jobs(step: Step, orders: Orders, jobs: Mapping[str, Job], commit: Commit) -> None:
    """Record finished work, and renew the leases of the rest."""
    unwanted = []
    for task in tasks.still_held(step.tx, [job.claim.task for job in jobs.values()]).values():
        job = jobs[task.id]
        if not job.started and (orders.stopping or task.cancel_reason):
            unwanted.append(task)
        elif job.receipt:
            commit.ended.append(Ending(task, job.claim.definition, job.receipt))
        elif job.given_up:
            message = f"It was told to stop ({job.cancel.reason}) and did not."
            receipt = lost("ignored-cancel", message)
            # It may still be acting, so not even idempotent work is started beside it.
            commit.ended.append(Ending(task, job.claim.definition, receipt, may_retry=False))
        else:
            commit.held[task.id] = task
    outcomes.conclude(step, commit.ended)
    reaping.give_back(step, unwanted)
    _renew(step, list(commit.held.values()))


def _tend_attended(step: Step, orders: Orders) -> bool:
    """Keep the attended task alive while it waits, and say whether it is still live."""
    assert orders.attended is not None
    task = tasks.by_id(step.tx, [orders.attended]).get(orders.attended)
    if task is None or task.attendant != orders.attendant:
        return False
    if task.is_active:
        return True
    if orders.stopping:
        reaping.give_back(step, [task])
        return False
    _renew(step, [task])
    reaping.reap_if_unwatched(step)
    return True


def _tend_duty(step: Step, orders: Orders, duty: Watch | None, commit: Commit) -> None:
    commit.duty = watch.keep(step, duty)
    if commit.duty and not orders.stopping:
        commit.duty, commit.busy = watch.stand(step, commit.duty, orders.horizon or step.tx.now)
        if not orders.horizon:
            commit.next_due = roster.next_due(step.tx)


def _dispatch(step: Step, orders: Orders, jobs: Mapping[str, Job], commit: Commit) -> None:
    """Claim what there is room for, and start all that needs no more preparing."""
    prepared = [task for task in commit.held.values() if jobs[task.id].prepared]
    # Read again, because materialising may just have asked for one of them to be cancelled.
    ready = [
        replace(jobs[task.id].claim, task=task)
        for task in tasks.still_held(step.tx, prepared).values()
        if not task.cancel_reason
    ]
    room = step.config.scheduler.max_concurrency - len(commit.held)
    if room > 0 and (commit.duty or orders.attendant) and not orders.stopping:
        queued = claims.claimable(step, room, orders.attendant)
        commit.busy |= bool(queued)
        for claim in claims.claim(step, queued):
            slow = step.wiring.executor_for(claim.definition).needs_preparing
            (commit.preparing if slow else ready).append(claim)

    snapshots = {snapshot.run_id: snapshot for snapshot in admission.start(step, ready)}
    for claim in ready:
        if claim.task.id in snapshots:
            commit.starting.append((claim, snapshots[claim.task.id]))
        else:
            commit.held.pop(claim.task.id, None)
            commit.busy = True


def _renew(step: Step, held: list[Task]) -> None:
    scheduler = step.config.scheduler
    stale = step.tx.now + scheduler.task_lease - scheduler.renew_every
    ageing = [task for task in held if task.lease_ends_at and task.lease_ends_at <= stale]
    tasks.renew(step.tx, ageing, scheduler.task_lease)
