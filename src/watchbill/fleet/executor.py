"""The Temporal executor. Until some work names a queue, it imports and connects to nothing."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from watchbill.agents.journal import Step
from watchbill.automations.executors.remote import Blocked, Handover, Reading, Report
from watchbill.automations.receipts import lost
from watchbill.automations.runs import journal
from watchbill.automations.scheduler.jobs import crashed
from watchbill.base.cancel import CancelReason, CancelSignal
from watchbill.base.errors import WatchbillError
from watchbill.fleet.endpoint import NO_TEMPORAL, NO_WORKER, UNREACHABLE, Endpoint
from watchbill.instance import Instance
from watchbill.ledger import LedgerUnavailable

if TYPE_CHECKING:
    from temporalio.client import Client

    from watchbill.fleet.temporal.journal import JournalReader

_FRESH_SECONDS = 0.5
_RETRY_SECONDS = 1


@dataclass
class _Lookout:
    """What is known of one queue. All who ask at one time share one question to Temporal."""

    reading: Reading | None = None
    read_at: float = 0
    asking: asyncio.Task[None] | None = None


class TemporalExecutor:
    """A `Fleet`. It lives on the pool's loop."""

    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._lookouts: dict[str, _Lookout] = {}
        self._connected: tuple[Endpoint, Client] | None = None
        self._following: set[asyncio.Task[Report]] = set()
        self._journals: dict[str, JournalReader] = {}

    async def look(self, queue: str) -> Reading:
        lookout = self._lookouts.setdefault(queue, _Lookout())
        age = asyncio.get_running_loop().time() - lookout.read_at
        if lookout.reading is None or age > _FRESH_SECONDS:
            # Finding a dead server takes seconds, which nobody waits out a second time.
            was_blocked = lookout.reading is not None and lookout.reading.blocked is not None
            if lookout.asking is None or lookout.asking.done():
                lookout.asking = asyncio.create_task(self._read(queue, lookout))
                patience = _FRESH_SECONDS
            else:
                patience = 0
            await asyncio.wait([lookout.asking], timeout=patience if was_blocked else None)
        assert lookout.reading is not None
        return lookout.reading

    async def follow(
        self, handover: Handover, cancel: CancelSignal, note: Callable[[Reading | None], None]
    ) -> Report:
        following = asyncio.create_task(self._outlast_outages(handover, cancel, note))
        self._following.add(following)
        following.add_done_callback(self._following.discard)
        try:
            return await following
        finally:
            self._journals.pop(handover.id, None)

    async def cancel(self, reasons: Mapping[str, CancelReason]) -> None:
        client = await self._client()
        from watchbill.fleet.temporal.connection import blocking_on_errors
        from watchbill.fleet.temporal.execution import request_cancel

        requests = [request_cancel(client, *each) for each in reasons.items()]
        with blocking_on_errors():
            for outcome in await asyncio.gather(*requests, return_exceptions=True):
                if outcome:
                    raise outcome

    async def close(self) -> None:
        asking = [each.asking for each in self._lookouts.values() if each.asking]
        unfinished = [*asking, *self._following]
        for task in unfinished:
            task.cancel()
        await asyncio.gather(*unfinished, return_exceptions=True)
        self._lookouts, self._connected = {}, None

    async def _read(self, queue: str, lookout: _Lookout) -> None:
        try:
            client = await self._client()
            from watchbill.fleet.temporal import connection

            service = await connection.describe(client)
            if not await connection.has_worker(client, queue):
                raise connection.no_worker(queue)
            reading = Reading(service=service)
        except Blocked as blocked:
            reading = Reading(blocked=blocked)
        except Exception as error:  # Whatever it was, nothing has been sent and the work can wait.
            message = f"Temporal's client raised {type(error).__name__}."
            reading = Reading(blocked=Blocked(UNREACHABLE, message, "Run `watchbill doctor`."))
        lookout.reading, lookout.read_at = reading, asyncio.get_running_loop().time()

    async def _outlast_outages(
        self, handover: Handover, cancel: CancelSignal, note: Callable[[Reading | None], None]
    ) -> Report:
        while True:
            try:
                report = await self._see_through(handover, cancel, note)
            except Blocked as blocked:
                if blocked.code == NO_TEMPORAL:
                    message = "[temporal] was removed from config.toml while a worker had it."
                    return Report(receipt=lost("attempt-forgotten", message), may_retry=False)
                note(Reading(blocked=blocked))
                await asyncio.sleep(_RETRY_SECONDS)
            except Exception as error:
                return Report(receipt=crashed(error), may_retry=False)
            else:
                note(None)
                return report

    async def _see_through(
        self, handover: Handover, cancel: CancelSignal, note: Callable[[Reading | None], None]
    ) -> Report:
        client = await self._client()
        from watchbill.fleet.temporal.connection import blocking_on_errors
        from watchbill.fleet.temporal.execution import Execution
        from watchbill.fleet.temporal.journal import JournalReader

        execution = Execution(client, handover, cancel)
        reader = self._journals.setdefault(handover.id, JournalReader(handover))

        async def meanwhile() -> None:
            await reader.catch_up(client)
            if reader.steps:
                with suppress(LedgerUnavailable):  # They are offered again.
                    await asyncio.to_thread(self._store, handover, tuple(reader.steps))
                    reader.steps.clear()
            reading = await self.look(handover.queue)
            lacks_worker = reading.blocked is not None and reading.blocked.code == NO_WORKER
            # A worker that is winding down takes no more work, and still finishes this.
            note(None if lacks_worker and await execution.is_taken() else reading)

        report = await execution.see_through(self._instance.clock.now(), meanwhile)
        with blocking_on_errors():
            await reader.catch_up(client)
        receipt = report.receipt.model_copy(update={"steps": tuple(reader.steps)})
        return report.model_copy(update={"receipt": receipt})

    def _store(self, handover: Handover, steps: Sequence[Step]) -> None:
        with self._instance.ledger.write() as tx:
            journal.store(tx, handover.snapshot.run_id, handover.snapshot.attempt, steps)

    async def _client(self) -> "Client":
        try:
            endpoint = Endpoint.read(self._instance.config.latest(), self._instance.home)
            from watchbill.fleet.temporal import connection
        except WatchbillError as error:
            raise Blocked(error.code, error.message, error.remedy) from error
        if self._connected is None or self._connected[0] != endpoint:
            self._connected = endpoint, await connection.connect(endpoint)
        return self._connected[1]
