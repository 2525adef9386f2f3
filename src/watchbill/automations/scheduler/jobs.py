"""The claims that this process holds, and their deadlines, which are kept without the ledger."""

import logging
import math
import threading
import traceback
from collections.abc import Awaitable, Iterator, Mapping, ValuesView
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial

from watchbill.agents.journal import Gate
from watchbill.automations.dispatch.gate import LedgerGate
from watchbill.automations.engine import Engine
from watchbill.automations.executors.executor import Blocking, Executor, Snapshot
from watchbill.automations.executors.pool import WorkPool
from watchbill.automations.executors.remote import Fleet, Handover, Reading, Report, Service
from watchbill.automations.receipts import Receipt, lost, not_begun
from watchbill.automations.runs.tasks import Claim, Task
from watchbill.base.cancel import CancelReason, CancelSignal
from watchbill.base.failures import Failed, Phase
from watchbill.base.lifetime import LIFETIME, Lifetime
from watchbill.base.phrases import words

logger = logging.getLogger(__name__)

LONGEST_PREPARATION = timedelta(minutes=30)


@dataclass(eq=False, slots=True)
class Job:
    """One claim. The pool sets `prepared` and `receipt`, and nothing else."""

    claim: Claim
    executor: Executor
    progress: threading.Event
    deadline: float
    """On the monotonic clock, like `give_up_at`."""
    started: bool
    prepared: bool = False
    give_up_at: float | None = None
    given_up: bool = False
    receipt: Receipt | None = None
    cancel: CancelSignal = field(default_factory=CancelSignal)
    lifetime: Lifetime | None = None

    async def prepare(self) -> None:
        try:
            await self.cancel.guard(self.executor.prepare(self.claim.definition), Phase.SETUP)
            self.prepared = True
        except Failed as error:
            self.receipt = not_begun(error.failure)
        except Exception as error:
            self.receipt = crashed(error)
        self.progress.set()

    async def execute(self, snapshot: Snapshot, gate: Gate) -> None:
        LIFETIME.set(self.lifetime)
        await self._finish(self.executor.execute(snapshot, gate, self.cancel))

    def call(self, work: Blocking, snapshot: Snapshot, pool: WorkPool) -> None:
        try:
            ended = work(snapshot, self.cancel)
        except BaseException as error:
            ended = crashed(error)
        if isinstance(ended, Receipt):
            self.receipt = ended
            self.progress.set()
        else:
            pool.send([self._finish(ended)])

    def let_go(self) -> None:
        if not self.receipt:
            self.cancel.set(CancelReason.LEASE_LOST)

    async def _finish(self, work: Awaitable[Receipt]) -> None:
        try:
            self.receipt = await work
        except Exception as error:
            self.receipt = crashed(error)
        self.progress.set()


@dataclass(eq=False)
class RemoteJob:
    """One claim on work that names a queue. Its worker keeps its deadline.

    The pool's thread sets `reading`, `prepared` and `report`, and nothing else.
    """

    claim: Claim
    fleet: Fleet
    progress: threading.Event
    handover: Handover | None = None
    requested: bool = False
    """Whether this process asked for it, so that stopping this process cancels it."""
    reading: Reading | None = None
    prepared: bool = False
    report: Report | None = None
    deadline: float = math.inf
    give_up_at: float | None = None
    given_up: bool = False
    cancel: CancelSignal = field(default_factory=CancelSignal)
    _leaving: CancelSignal = field(default_factory=CancelSignal)

    @property
    def started(self) -> bool:
        return self.handover is not None

    @property
    def service(self) -> Service:
        """Known once it is prepared."""
        assert self.reading is not None
        assert self.reading.service is not None
        return self.reading.service

    async def prepare(self) -> None:
        with suppress(Failed):
            looking = self.fleet.look(str(self.claim.definition.queue))
            self.reading = await self._leaving.guard(looking, Phase.SETUP)
            self.prepared = self.reading.blocked is None
        self.progress.set()

    async def follow(self) -> None:
        assert self.handover is not None
        with suppress(Failed):
            following = self.fleet.follow(self.handover, self.cancel, self._note)
            self.report = await self._leaving.guard(following, Phase.WORK)
        self.progress.set()

    def let_go(self) -> None:
        """Stop following it. It goes on, for the next holder of duty to collect."""
        self._leaving.set(CancelReason.LEASE_LOST)

    def _note(self, reading: Reading | None) -> None:
        self.reading = reading


class Jobs(Mapping[str, Job | RemoteJob]):
    """By the id of the task."""

    def __init__(self, engine: Engine) -> None:
        self.progress = threading.Event()
        """Set whenever a job has something for the next tick."""
        self._engine = engine
        self._clock = engine.instance.clock
        self._jobs: dict[str, Job | RemoteJob] = {}

    def __getitem__(self, task_id: str) -> Job | RemoteJob:
        return self._jobs[task_id]

    def __iter__(self) -> Iterator[str]:
        return iter(self._jobs)

    def values(self) -> ValuesView[Job | RemoteJob]:
        return self._jobs.values()

    def __len__(self) -> int:
        return len(self._jobs)

    def keep_only(self, held: Mapping[str, Task]) -> None:
        """Forget the jobs that are over or were taken away, and pass on requests to cancel."""
        for task_id, job in list(self._jobs.items()):
            if task_id not in held:
                del self._jobs[task_id]
                job.let_go()
                continue
            if isinstance(job, Job) and job.lifetime:
                job.lifetime.renew()
            if reason := held[task_id].cancel_reason:
                self._cancel(job, reason)

    def let_commands_go_on(self) -> None:
        """From any thread: as if every lease had been renewed."""
        for job in list(self._jobs.values()):
            if isinstance(job, Job) and job.lifetime:
                job.lifetime.renew()

    def launch(self, preparing: list[Claim], starting: list[tuple[Claim, Snapshot]]) -> None:
        pool, coroutines, calls = self._engine.pool, [], []
        for claim in preparing:
            job = self._add_remote(claim) if claim.definition.queue else self._add(claim)
            coroutines.append(job.prepare())
        for claim, snapshot in starting:
            job = self._add(claim, started=True)
            if work := job.executor.blocking(claim.definition):
                calls.append(partial(job.call, work, snapshot, pool))
            else:
                job.lifetime = self._lifetime(claim)
                gate = LedgerGate(self._engine.instance, claim, job.cancel)
                coroutines.append(job.execute(snapshot, gate))
        pool.send(coroutines)
        pool.send_blocking(calls)

    def follow(self, handed_over: list[tuple[Claim, Handover]], *, requested: bool) -> None:
        coroutines = []
        for claim, handover in handed_over:
            job = self._add_remote(claim)
            job.handover, job.requested = handover, requested
            if claim.task.cancel_reason:
                job.cancel.set(claim.task.cancel_reason)
            coroutines.append(job.follow())
        self._engine.pool.send(coroutines)

    def any_to_wind_down(self) -> bool:
        return any(
            job.started and (job.requested if isinstance(job, RemoteJob) else not job.receipt)
            for job in self._jobs.values()
        )

    def any_at_work(self) -> bool:
        """Whether work of this process is under way, and within its time."""
        ours = (job for job in self._jobs.values() if isinstance(job, Job) and job.started)
        return any(not (job.receipt or job.given_up) for job in ours)

    def enforce_deadlines(self) -> None:
        now = self._clock.monotonic()
        for job in self._jobs.values():
            if job.give_up_at is not None:
                job.given_up = now >= job.give_up_at
            elif now >= job.deadline:
                self._cancel(job, CancelReason.DEADLINE)

    def cancel_all(self, reason: CancelReason) -> None:
        """Cancel the work of this process. That of workers does not depend on it."""
        for job in self._jobs.values():
            if isinstance(job, Job):
                self._cancel(job, reason)
            elif job.requested and job.give_up_at is None:
                # One grace for the worker, and one for the news to travel.
                job.give_up_at = self._clock.monotonic() + 2 * self._grace_seconds()
                job.cancel.set(reason)

    def seconds_to_next_deadline(self) -> float:
        deadlines = (job.give_up_at or job.deadline for job in self._jobs.values())
        return min(deadlines, default=float("inf")) - self._clock.monotonic()

    def _add(self, claim: Claim, *, started: bool = False) -> Job:
        allowed = claim.definition.limits.timeout if started else LONGEST_PREPARATION
        executor = self._engine.wiring.executor_for(claim.definition)
        deadline = self._clock.monotonic() + allowed.total_seconds()
        cancel = CancelSignal(self._clock)
        cancel.announce_limit(allowed)
        job = Job(claim, executor, self.progress, deadline, started, cancel=cancel)
        self._jobs[claim.task.id] = job
        return job

    def _lifetime(self, claim: Claim) -> Lifetime:
        """A tick renews only the leases that have aged, so this much is left after any."""
        scheduler = self._engine.instance.config.latest().scheduler
        lease = scheduler.task_lease - scheduler.renew_every
        return Lifetime(claim.definition.limits.timeout.total_seconds(), lease.total_seconds())

    def _add_remote(self, claim: Claim) -> RemoteJob:
        fleet = self._engine.wiring.fleet
        assert fleet is not None
        job = self._jobs[claim.task.id] = RemoteJob(claim, fleet, self.progress)
        return job

    def _cancel(self, job: Job | RemoteJob, reason: CancelReason) -> None:
        if isinstance(job, Job) and job.give_up_at is None:
            job.give_up_at = self._clock.monotonic() + self._grace_seconds()
        job.cancel.set(reason)

    def _grace_seconds(self) -> float:
        return self._engine.instance.config.latest().scheduler.cancel_grace.total_seconds()


def ignored_cancel(reason: CancelReason | None) -> Receipt:
    """It may still be acting, so not even idempotent work is to be started beside it."""
    why = f" ({words(reason)})" if reason else ""
    return lost("ignored-cancel", f"It was told to stop{why} and did not.")


def crashed(error: BaseException) -> Receipt:
    # The error's own text is left out of both, because it may quote a secret.
    where = "".join(traceback.format_tb(error.__traceback__))
    logger.error("An executor raised %s at:\n%s", type(error).__name__, where)
    return lost("executor-crashed", f"Its executor raised {type(error).__name__}.")
