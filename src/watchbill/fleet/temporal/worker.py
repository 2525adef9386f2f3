"""A worker: it performs the attempts of one queue, with its own keys and with no ledger."""

import asyncio
import logging
import time
from collections.abc import Mapping
from datetime import timedelta

from temporalio import activity, worker
from temporalio.client import Client
from temporalio.common import RawValue

from watchbill.automations.executors.executor import Executor
from watchbill.automations.executors.pool import WorkPool
from watchbill.automations.executors.remote import Blocked, Handover, Report
from watchbill.automations.receipts import not_begun
from watchbill.base.cancel import CancelReason
from watchbill.base.errors import WatchbillError
from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.config.scheduler import Scheduler
from watchbill.fleet.endpoint import UNREACHABLE, Endpoint
from watchbill.fleet.temporal import connection
from watchbill.fleet.temporal.attempt import Attempt
from watchbill.fleet.temporal.payloads import ACTIVITY, pack, unpack

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_RETRY_SECONDS = 1
_LAST_REPORT = timedelta(seconds=5)


class Worker:
    """Serves once."""

    def __init__(
        self,
        endpoint: Endpoint,
        queue: str,
        executors: Mapping[str, Executor],
        scheduler: Scheduler,
    ) -> None:
        self._endpoint = endpoint
        self._queue = queue
        self._executors = executors
        self._scheduler = scheduler
        self._pool = WorkPool()
        self._attempts: set[Attempt] = set()
        self._stops = 0

    def stop(self) -> None:
        """Take no more, and wind down; a second call skips the grace. Safe in a signal handler."""
        self._stops += 1

    def serve(self, concurrency: int) -> None:
        # Not `asyncio.run`, which would wait for a last report that a dead server never takes.
        loop = asyncio.new_event_loop()
        try:
            loop.run_until_complete(self._serve(concurrency))
        finally:
            self._pool.close(self._executors.values())

    async def _serve(self, concurrency: int) -> None:
        client = await self._connect()
        if client is None:
            return
        polling = worker.Worker(
            client,
            task_queue=self._queue,
            activities=[self._receive],
            max_concurrent_activities=concurrency,
            graceful_shutdown_timeout=timedelta(days=1),  # We cancel, and say why.
        )
        running = asyncio.create_task(polling.run())
        logger.info("Working on the queue %s, %d at a time.", self._queue, concurrency)
        while not (self._stops or running.done()):
            await asyncio.wait([running], timeout=_POLL_SECONDS)
        if running.done():
            message = f"Temporal ended this worker: {running.exception()}."
            raise WatchbillError("worker-failed", message, "Run `watchbill doctor` here.")
        await self._wind_down(asyncio.create_task(polling.shutdown()))

    async def _connect(self) -> Client | None:
        """Wait for a server that is down. None means that a stop came first."""
        has_complained = False
        while not self._stops:
            try:
                client = await connection.connect(self._endpoint)
                await connection.describe(client)
                return client
            except Blocked as blocked:
                if blocked.code != UNREACHABLE:
                    raise
                if not has_complained:
                    logger.warning("%s Trying again.", blocked)
                has_complained = True
                await asyncio.sleep(_RETRY_SECONDS)
        return None

    async def _wind_down(self, shutdown: asyncio.Task[None]) -> None:
        if self._attempts:
            logger.warning("Stopping. Running work gets a grace period; interrupt to skip it.")
        grace_ends = time.monotonic() + self._scheduler.shutdown_grace.total_seconds()
        idle_since = time.monotonic()
        while not shutdown.done() and time.monotonic() - idle_since < _LAST_REPORT.total_seconds():
            for attempt in self._attempts:
                idle_since = time.monotonic()
                if self._stops > 1 or idle_since >= grace_ends:
                    attempt.cancel.set(CancelReason.SHUTDOWN)
            await asyncio.wait([shutdown], timeout=_POLL_SECONDS)

    @activity.defn(name=ACTIVITY)
    async def _receive(self, argument: RawValue) -> RawValue:
        try:
            handover = unpack(argument, Handover)
        except ValueError:
            return pack(Report(receipt=not_begun(_UNREADABLE.failure)))
        definition = handover.snapshot.definition
        attempt = Attempt(handover, self._executors[definition.work.kind], self._pool)
        self._attempts.add(attempt)
        performing = asyncio.create_task(attempt.perform())
        while not performing.done():
            try:
                await asyncio.wait([performing])
            except asyncio.CancelledError:
                # The library's way to pass a cancel on. The attempt hears of it from Temporal too.
                continue
        self._attempts.discard(attempt)
        report = performing.result()
        logger.info("%s %s: %s", definition.id, handover.id[:8], report.receipt.summary)
        return pack(report)


_UNREADABLE = Failed(
    FailureClass.CONFIGURATION,
    Phase.SETUP,
    "worker-mismatch",
    "The worker cannot read what the coordinator sent.",
    "Run the same version of Watchbill on both.",
)
