"""The coordinator: a thin loop round one `tick`, which is one transaction.

A tick records finished work, renews leases, stands watch if it holds duty, and claims and starts
more work. Memory changes and work begins only after the commit, so a tick that fails is simply
repeated, with its receipts intact. Timers only wake the loop; the ledger says what is due.
"""

import logging
import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from watchbill.automations import (
    admission,
    claims,
    outcomes,
    reaping,
    requests,
    roster,
    tasks,
    watch,
)
from watchbill.automations.crew import Errand, Job
from watchbill.automations.engine import Engine
from watchbill.automations.executor import Snapshot
from watchbill.automations.gate import LedgerGate
from watchbill.automations.history import FullRun
from watchbill.automations.outcomes import Ending
from watchbill.automations.receipts import lost
from watchbill.automations.step import Step
from watchbill.automations.tasks import Claim, Task
from watchbill.cancel import CancelReason
from watchbill.config.scheduler import Scheduler
from watchbill.ledger import LedgerUnavailable, duty
from watchbill.policy import settings

logger = logging.getLogger(__name__)

LONGEST_SLEEP = timedelta(seconds=1)
LONGEST_PREPARATION = timedelta(minutes=30)
LONGEST_OUTAGE_ON_EXIT = timedelta(minutes=1)

Submit = Callable[[Step, str], str]
"""Queues an occurrence for the given attendant, and returns its id."""


@dataclass
class _Commit:
    """What one tick's transaction did."""

    duty: watch.Watch | None = None
    held: dict[str, Task] = field(default_factory=dict)
    """The claims that are still ours and still unfinished."""
    ended: list[Ending] = field(default_factory=list)
    preparing: list[Claim] = field(default_factory=list)
    started: list[tuple[Claim, Snapshot]] = field(default_factory=list)
    busy: bool = False
    waiting: bool = False
    """Whether the attended task is still live."""
    sleep: timedelta = LONGEST_SLEEP


class Coordinator:
    """Serves, drains or attends, once."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._clock = engine.station.clock
        self._progress = threading.Event()
        self._jobs: dict[str, Job] = {}
        self._duty: watch.Watch | None = None
        self._horizon: datetime | None = None
        self._attendant: str | None = None
        self._attended: str | None = None
        self._stops = 0
        self._stopping_since: float | None = None

    @property
    def on_duty(self) -> bool:
        return self._duty is not None

    def stop(self) -> None:
        """Stop claiming and wind down; a second call skips the grace. Safe in a signal handler."""
        self._stops += 1

    def serve(self, after_tick: Callable[[], None]) -> None:
        """Run what comes due until stopped, standing by while another process has duty."""
        self._loop(until=lambda commit: False, after_tick=after_tick)

    def drain(self, on_duty: Callable[[], None]) -> None:
        """Run all that is due now. Slots that come due meanwhile are left for the next call."""
        with self._engine.step() as step:
            duty.require_free(step.tx, "drain")
            taken = watch.keep(step, None)
        self._duty = taken
        on_duty()
        with self._engine.station.ledger.read() as tx:
            self._horizon = tx.now
        self._loop(until=lambda commit: not commit.busy)

    def attend(self, automation_id: str, submit: Submit) -> FullRun:
        """Queue one occurrence and run it in this process, with or without a daemon."""
        self._attendant = uuid.uuid4().hex
        with self._engine.step() as step:
            _reap_if_unwatched(step)
            settings.audit_changes(step.tx, step.config)
            self._attended = submit(step, self._attendant)
        self._loop(until=lambda commit: not commit.waiting)
        with self._engine.station.ledger.read() as tx:
            return requests.outcome(tx, self._attended, automation_id)

    def tick(self) -> _Commit:
        with self._engine.step() as step:
            commit = _Commit()
            self._tend(step, commit)
            if self._attendant:
                self._tend_attended(step, commit)
            else:
                self._tend_duty(step, commit)
            self._dispatch(step, commit)
        self._act_on(commit, step.config.scheduler)
        return commit

    def _loop(
        self, until: Callable[[_Commit], bool], after_tick: Callable[[], None] = lambda: None
    ) -> None:
        failing_since = None
        try:
            while True:
                self._progress.clear()
                self._enforce_limits()
                try:
                    commit = self.tick()
                    after_tick()
                except LedgerUnavailable as error:
                    failing_since = self._ride_out(error, failing_since)
                    continue
                failing_since = None
                if not self._jobs and (self._stops or until(commit)):
                    return
                if not commit.busy:
                    self._clock.wait(self._progress, self._sleep_seconds(commit))
        finally:
            self._stand_down()

    def _ride_out(self, error: LedgerUnavailable, since: float | None) -> float:
        """A daemon waits for its ledger for ever. Others wait only to save finished work."""
        now = self._clock.monotonic()
        if since is None:
            logger.warning("%s Trying again.", error.message)
            since = now
        if self._stops or self._attendant or self._horizon:
            patience = (
                LONGEST_OUTAGE_ON_EXIT.total_seconds() if self._jobs and self._stops < 2 else 0
            )
            if now - since >= patience:
                raise error
        self._clock.wait(threading.Event(), LONGEST_SLEEP.total_seconds())
        return since

    def _tend(self, step: Step, commit: _Commit) -> None:
        """Record finished work, and renew the leases of the rest."""
        held = tasks.still_held(step.tx, [job.claim.task for job in self._jobs.values()])
        unwanted = []
        for task in held.values():
            job = self._jobs[task.id]
            if not job.started and (self._stops or task.cancel_reason):
                unwanted.append(task)
            elif ending := self._ending(job, task):
                commit.ended.append(ending)
            else:
                commit.held[task.id] = task
        outcomes.conclude(step, commit.ended)
        reaping.give_back(step, unwanted)
        _renew(step, list(commit.held.values()))

    def _ending(self, job: Job, task: Task) -> Ending | None:
        if job.receipt:
            return Ending(task, job.claim.definition, job.receipt)
        if job.give_up_at is not None and self._clock.monotonic() >= job.give_up_at:
            receipt = lost(
                "ignored-cancel", f"It was told to stop ({job.cancel.reason}) and did not."
            )
            return Ending(task, job.claim.definition, receipt, may_retry=False)  # It may yet act.
        return None

    def _tend_attended(self, step: Step, commit: _Commit) -> None:
        task = tasks.by_id(step.tx, [self._attended or ""]).get(self._attended or "")
        if task is None or task.attendant != self._attendant:
            return
        if task.is_active:
            commit.waiting = True
        elif self._stops:
            reaping.give_back(step, [task])
        else:
            commit.waiting = True
            _renew(step, [task])
            _reap_if_unwatched(step)

    def _tend_duty(self, step: Step, commit: _Commit) -> None:
        if self._stops and self._duty is None:
            return
        commit.duty = watch.keep(step, self._duty)
        if commit.duty and not self._stops:
            commit.duty, commit.busy = watch.stand(step, commit.duty, self._horizon or step.tx.now)
            if not self._horizon and (due := roster.next_due(step.tx)):
                commit.sleep = min(commit.sleep, due - step.tx.now)

    def _dispatch(self, step: Step, commit: _Commit) -> None:
        """Claim what there is room for, and start all that needs no more preparing."""
        jobs = (self._jobs[task_id] for task_id in commit.held)
        prepared = [job.claim.task for job in jobs if job.prepared and not job.started]
        # Read again, because materialising may just have asked for one of them to be cancelled.
        ready = [
            replace(self._jobs[task.id].claim, task=task)
            for task in tasks.still_held(step.tx, prepared).values()
            if not task.cancel_reason
        ]
        room = step.config.scheduler.max_concurrency - len(commit.held)
        if room > 0 and (commit.duty or self._attendant) and not self._stops:
            queued = claims.claimable(step, room, self._attendant)
            commit.busy |= bool(queued)
            for claim in claims.claim(step, queued):
                slow = step.wiring.executor_for(claim.definition).needs_preparing
                (commit.preparing if slow else ready).append(claim)

        snapshots = {snapshot.run_id: snapshot for snapshot in admission.start(step, ready)}
        for claim in ready:
            if claim.task.id in snapshots:
                commit.started.append((claim, snapshots[claim.task.id]))
            else:
                commit.held.pop(claim.task.id, None)
                commit.busy = True

    def _act_on(self, commit: _Commit, scheduler: Scheduler) -> None:
        self._duty = commit.duty
        for task_id, job in list(self._jobs.items()):
            if task_id not in commit.held:
                del self._jobs[task_id]
                job.cancel.set(CancelReason.LEASE_LOST)
            elif reason := commit.held[task_id].cancel_reason:
                self._cancel(job, reason, scheduler)
        for ending in commit.ended:
            logger.info("%s %s: %s", ending.task.automation_id, ending.task.id[:8], ending.summary)

        errands: list[Errand] = []
        for claim in commit.preparing:
            errands.append(self._take(claim, LONGEST_PREPARATION, started=False).prepare())
        for claim, snapshot in commit.started:
            job = self._take(claim, claim.definition.limits.timeout, started=True)
            errands.append(job.execute(snapshot, LedgerGate(self._engine.station, claim)))
        self._engine.crew.send(errands)

    def _take(self, claim: Claim, allowed: timedelta, *, started: bool) -> Job:
        executor = self._engine.wiring.executor_for(claim.definition)
        deadline = self._clock.monotonic() + allowed.total_seconds()
        job = Job(claim, executor, self._progress, deadline, prepared=started, started=started)
        self._jobs[claim.task.id] = job
        return job

    def _enforce_limits(self) -> None:
        """Signal work that is past its deadline or the shutdown grace. This needs no ledger."""
        scheduler = self._engine.station.config.latest().scheduler
        now = self._clock.monotonic()
        if self._stops and self._stopping_since is None:
            self._stopping_since = now
            if self._jobs:
                logger.warning(
                    "Stopping. Running work gets a grace period; interrupt again to skip it."
                )
        waited = timedelta(
            seconds=0 if self._stopping_since is None else now - self._stopping_since
        )
        grace_is_over = self._stops > 1 or waited >= scheduler.shutdown_grace
        for job in self._jobs.values():
            if grace_is_over:
                self._cancel(job, CancelReason.SHUTDOWN, scheduler)
            elif now >= job.deadline:
                self._cancel(job, CancelReason.DEADLINE, scheduler)

    def _cancel(self, job: Job, reason: CancelReason, scheduler: Scheduler) -> None:
        if job.give_up_at is None:
            job.give_up_at = self._clock.monotonic() + scheduler.cancel_grace.total_seconds()
            job.cancel.set(reason)

    def _sleep_seconds(self, commit: _Commit) -> float:
        renew_every = self._engine.station.config.latest().scheduler.renew_every
        now = self._clock.monotonic()
        limits = [(job.give_up_at or job.deadline) - now for job in self._jobs.values()]
        return max(0, min(commit.sleep.total_seconds(), renew_every.total_seconds() / 2, *limits))

    def _stand_down(self) -> None:
        for job in self._jobs.values():
            job.cancel.set(CancelReason.SHUTDOWN)
        if self._duty:
            with self._engine.station.ledger.write() as tx:
                duty.release(tx, self._duty.token)


def _renew(step: Step, held: list[Task]) -> None:
    scheduler = step.config.scheduler
    stale = step.tx.now + scheduler.task_lease - scheduler.renew_every
    ageing = [task for task in held if task.lease_ends_at and task.lease_ends_at <= stale]
    tasks.renew(step.tx, ageing, scheduler.task_lease)


def _reap_if_unwatched(step: Step) -> None:
    """With duty free, this transaction stands in for it, so that a crash blocks no manual run."""
    if not duty.current(step.tx).is_held(step.tx.now):
        reaping.reap(step)
