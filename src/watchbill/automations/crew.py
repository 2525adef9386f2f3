"""The crew: an event loop on a thread of its own, where executors do their work.

Keeping the work off the coordinator's thread means that nothing an executor does, not even
blocking, can delay a lease's renewal or a deadline.
"""

import asyncio
import logging
import threading
import traceback
from collections.abc import Coroutine, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from watchbill.agents.turn import Gate
from watchbill.automations.executor import Executor, Snapshot
from watchbill.automations.receipts import Receipt, lost, not_begun
from watchbill.automations.tasks import Claim
from watchbill.cancel import CancelSignal
from watchbill.failures import Failed, Phase

logger = logging.getLogger(__name__)

_CLOSING_SECONDS = 10

Errand = Coroutine[Any, Any, None]


@dataclass(eq=False)
class Job:
    """A claim that this process holds. The crew sets `prepared` and `receipt`, and nothing else."""

    claim: Claim
    executor: Executor
    progress: threading.Event
    deadline: float
    """On the monotonic clock, like `give_up_at`."""
    prepared: bool
    started: bool = False
    give_up_at: float | None = None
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


def _crashed(error: Exception) -> Receipt:
    # The error's own text is left out of both, because it may quote a secret.
    where = "".join(traceback.format_tb(error.__traceback__))
    logger.error("An executor raised %s at:\n%s", type(error).__name__, where)
    return lost("executor-crashed", f"Its executor raised {type(error).__name__}.")


class Crew:
    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._starting = threading.Lock()
        self._errands: set[asyncio.Task[None]] = set()

    def send(self, errands: Sequence[Errand]) -> None:
        if errands:
            self._running_loop().call_soon_threadsafe(self._spawn, errands)

    def call(self, errand: Errand) -> None:
        """Run one errand and wait for it."""
        asyncio.run_coroutine_threadsafe(errand, self._running_loop()).result()

    def close(self, executors: Iterable[Executor]) -> None:
        """Close the executors and end the thread, waiting only a bounded time for either."""
        loop, self._loop = self._loop, None
        if loop is None:
            return
        for executor in executors:
            with suppress(TimeoutError):
                asyncio.run_coroutine_threadsafe(executor.close(), loop).result(_CLOSING_SECONDS)
        loop.call_soon_threadsafe(loop.stop)

    def _spawn(self, errands: Sequence[Errand]) -> None:
        for errand in errands:
            task = asyncio.create_task(errand)
            self._errands.add(task)  # The loop itself holds only a weak reference.
            task.add_done_callback(self._errands.discard)

    def _running_loop(self) -> asyncio.AbstractEventLoop:
        with self._starting:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=_run, args=[self._loop], name="crew", daemon=True).start()
            return self._loop


def _run(loop: asyncio.AbstractEventLoop) -> None:
    try:
        loop.run_forever()
    finally:
        loop.close()
