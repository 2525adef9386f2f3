"""The claims that this process holds, and their deadlines, which are kept without the ledger."""

import logging
import threading
import traceback
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import timedelta

from watchbill.agents.turn import Gate
from watchbill.automations.engine import Engine
from watchbill.automations.executor import Executor, Snapshot
from watchbill.automations.gate import LedgerGate
from watchbill.automations.receipts import Receipt, lost, not_begun
from watchbill.automations.tasks import Claim, Task
from watchbill.cancel import CancelReason, CancelSignal
from watchbill.failures import Failed, Phase

logger = logging.getLogger(__name__)

LONGEST_PREPARATION = timedelta(minutes=30)


@dataclass(eq=False)
class Job:
    """One claim. The crew's thread sets `prepared` and `receipt`, and nothing else."""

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

    async def prepare(self) -> None:
        try:
            await self.cancel.guard(self.executor.prepare(self.claim.definition), Phase.SETUP)
            self.prepared = True
        except Failed as error:
            self.receipt = not_begun(error.failure)
        except Exception as error:
            self.receipt = _crashed(error)
        self.progress.set()

    async def execute(self, snapshot: Snapshot, gate: Gate) -> None:
        try:
            self.receipt = await self.executor.execute(snapshot, gate, self.cancel)
        except Exception as error:
            self.receipt = _crashed(error)
        self.progress.set()


class Jobs(Mapping[str, Job]):
    """By the id of the task."""

    def __init__(self, engine: Engine) -> None:
        self.progress = threading.Event()
        """Set whenever a job has something for the next tick."""
        self._engine = engine
        self._clock = engine.station.clock
        self._jobs: dict[str, Job] = {}

    def __getitem__(self, task_id: str) -> Job:
        return self._jobs[task_id]

    def __iter__(self) -> Iterator[str]:
        return iter(self._jobs)

    def __len__(self) -> int:
        return len(self._jobs)

    def keep_only(self, held: Mapping[str, Task]) -> None:
        """Forget the jobs that are over or were taken away, and pass on requests to cancel."""
        for task_id, job in list(self._jobs.items()):
            if task_id not in held:
                del self._jobs[task_id]
                job.cancel.set(CancelReason.LEASE_LOST)
            elif reason := held[task_id].cancel_reason:
                self._cancel(job, reason)

    def launch(self, preparing: list[Claim], starting: list[tuple[Claim, Snapshot]]) -> None:
        errands = [self._add(each, started=False).prepare() for each in preparing]
        for claim, snapshot in starting:
            gate = LedgerGate(self._engine.station, claim)
            errands.append(self._add(claim, started=True).execute(snapshot, gate))
        self._engine.crew.send(errands)

    def enforce_deadlines(self) -> None:
        now = self._clock.monotonic()
        for job in self._jobs.values():
            if job.give_up_at is not None:
                job.given_up = now >= job.give_up_at
            elif now >= job.deadline:
                self._cancel(job, CancelReason.DEADLINE)

    def cancel_all(self, reason: CancelReason) -> None:
        for job in self._jobs.values():
            self._cancel(job, reason)

    def seconds_to_next_deadline(self) -> float:
        deadlines = (job.give_up_at or job.deadline for job in self._jobs.values())
        return min(deadlines, default=float("inf")) - self._clock.monotonic()

    def _add(self, claim: Claim, *, started: bool) -> Job:
        allowed = claim.definition.limits.timeout if started else LONGEST_PREPARATION
        executor = self._engine.wiring.executor_for(claim.definition)
        deadline = self._clock.monotonic() + allowed.total_seconds()
        job = self._jobs[claim.task.id] = Job(claim, executor, self.progress, deadline, started)
        return job

    def _cancel(self, job: Job, reason: CancelReason) -> None:
        if job.give_up_at is None:
            grace = self._engine.station.config.latest().scheduler.cancel_grace
            job.give_up_at = self._clock.monotonic() + grace.total_seconds()
            job.cancel.set(reason)


def _crashed(error: Exception) -> Receipt:
    # The error's own text is left out of both, because it may quote a secret.
    where = "".join(traceback.format_tb(error.__traceback__))
    logger.error("An executor raised %s at:\n%s", type(error).__name__, where)
    return lost("executor-crashed", f"Its executor raised {type(error).__name__}.")
