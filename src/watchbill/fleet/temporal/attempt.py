"""One attempt, on a worker.

Temporal's client has the main loop, and executors have the pool's, so work that blocks delays no
heartbeat. The library's heartbeats are sent and forgotten, so the attempt also sends its own and
waits for the answer: before the work, before each tool call, and about once a second. It therefore
knows when it is out of contact, and stops before Temporal would give it up for lost.
"""

import asyncio
import contextvars
import threading
from collections import defaultdict
from collections.abc import Awaitable, Coroutine, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypeVar

from temporalio import activity
from temporalio.client import AsyncActivityCancelledError
from temporalio.service import RPCError, RPCStatusCode

from watchbill.agents.journal import CallEntry, Step
from watchbill.automations.dispatch.admission import denial
from watchbill.automations.executors.executor import Executor
from watchbill.automations.executors.pool import WorkPool
from watchbill.automations.executors.remote import Calls, Handover, Report
from watchbill.automations.receipts import NO_RESULT, Receipt, not_begun, unstored
from watchbill.automations.runs import results
from watchbill.automations.scheduler.jobs import LONGEST_PREPARATION, crashed, ignored_cancel
from watchbill.base.cancel import CancelReason, CancelSignal
from watchbill.base.failures import Failed, Failure, FailureClass, Phase
from watchbill.base.lifetime import LIFETIME, Lifetime
from watchbill.fleet.temporal.connection import RPC_TIMEOUT
from watchbill.fleet.temporal.execution import cancel_reason
from watchbill.fleet.temporal.journal import JournalSender
from watchbill.fleet.temporal.payloads import pack

T = TypeVar("T")

_BEAT_EVERY = timedelta(seconds=1)
_LONGEST_TOOL_NAME = 200


class Attempt:
    """Made and performed inside the activity."""

    def __init__(self, handover: Handover, executor: Executor, pool: WorkPool) -> None:
        self.cancel = CancelSignal()
        self._lifetime = Lifetime()
        self._handover = handover
        self._executor = executor
        self._pool = pool
        self._loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()
        self._client = activity.client()
        self._line = self._client.get_async_activity_handle(task_token=activity.info().task_token)
        self._one_beat = asyncio.Lock()
        self._heard_at = self._loop.time()
        self._calls: dict[int, tuple[str, str | None]] = {}
        self._journal = JournalSender(self._client, handover)
        self._ended: asyncio.Future[Receipt] = self._loop.create_future()

    async def perform(self) -> Report:
        pulse = asyncio.create_task(self._keep_contact())
        try:
            self._pool.send([self._work()])
            receipt = await self._await_work()
            await self._send_the_last(receipt.steps if receipt else ())
        finally:
            pulse.cancel()
        if receipt is None:
            receipt = ignored_cancel(self.cancel.reason)
            return Report(receipt=receipt, calls=self._reported_calls(), may_retry=False)
        return self._report(receipt)

    async def _await_work(self) -> Receipt | None:
        """None when the work outlasts its grace after a cancel."""
        with suppress(Failed):
            return await self.cancel.guard(asyncio.shield(self._ended), Phase.WORK)
        await asyncio.wait([self._ended], timeout=self._handover.cancel_grace.total_seconds())
        return self._ended.result() if self._ended.done() else None

    async def _work(self) -> None:
        """On the pool's loop."""
        snapshot = self._handover.snapshot
        try:
            try:
                await self._within(LONGEST_PREPARATION, self._prepare())
            except Failed as error:
                receipt = not_begun(error.failure)
            else:
                working = self._executor.execute(snapshot, self, self.cancel)
                receipt = await self._within(snapshot.definition.limits.timeout, working)
        except Exception as error:
            receipt = crashed(error)
        with suppress(RuntimeError):  # The worker has gone without it.
            self._loop.call_soon_threadsafe(self._ended.set_result, receipt)

    async def _prepare(self) -> None:
        preparing = self._executor.prepare(self._handover.snapshot.definition)
        await self.cancel.guard(preparing, Phase.SETUP)
        # A worker that froze on receiving the attempt may have been given up long ago.
        await self._on_main_loop(self._require_contact(Phase.SETUP))

    async def _within(self, limit: timedelta, work: Awaitable[T]) -> T:
        self.cancel.announce_limit(limit)
        self._lifetime = Lifetime(limit.total_seconds(), 0.9 * self._handover.lease.total_seconds())
        LIFETIME.set(self._lifetime)
        timer = threading.Timer(limit.total_seconds(), self.cancel.set, [CancelReason.DEADLINE])
        timer.daemon = True
        timer.start()
        try:
            return await work
        finally:
            timer.cancel()

    async def record(self, steps: Sequence[Step]) -> None:
        await self._on_main_loop(self._send(steps))

    async def admit(self, call: CallEntry, steps: Sequence[Step]) -> None:
        await self._on_main_loop(self._decide(call, steps))

    async def _on_main_loop(self, work: Coroutine[Any, Any, None]) -> None:
        await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))

    async def _send(self, steps: Sequence[Step]) -> None:
        if not await self._journal.send(steps):
            raise _out_of_contact(Phase.TOOL)

    async def _decide(self, call: CallEntry, steps: Sequence[Step]) -> None:
        """The call is in Temporal's record before it is made, so a lost worker hides none."""
        tool = call.tool[:_LONGEST_TOOL_NAME]
        self._calls[call.number] = (tool, None)
        try:
            await self._send(steps)
            await self._require_contact(Phase.TOOL)
        except Failed as error:
            self._calls[call.number] = (tool, error.failure.code)
            raise
        decision = self._handover.decision(tool)
        if not decision.allowed:
            raise denial(decision, Phase.TOOL)

    async def _require_contact(self, phase: Phase) -> None:
        is_heard = await self._beat()
        if self.cancel.reason not in (None, CancelReason.LEASE_LOST):
            self.cancel.check(phase)
        if self.cancel.reason or not is_heard:
            raise _out_of_contact(phase)

    async def _keep_contact(self) -> None:
        lease = self._handover.lease
        pause = min(_BEAT_EVERY, lease / 5).total_seconds()
        while True:
            await asyncio.sleep(pause)
            try:
                async with asyncio.timeout_at(self._heard_at + 0.8 * lease.total_seconds()):
                    while not await self._beat():
                        await asyncio.sleep(pause)
            except TimeoutError:
                self.cancel.set(CancelReason.LEASE_LOST)
                self._heard_at = self._loop.time()  # Contact may yet return in time to report.

    async def _beat(self) -> bool:
        """Whether Temporal answered. One at a time, so that no older count overtakes a newer."""
        async with self._one_beat:
            details = [calls.model_dump() for calls in self._reported_calls()]
            self._context.run(activity.heartbeat, *details)  # Or the library would time it out.
            sent_at = self._loop.time()
            try:
                await self._line.heartbeat(*details, rpc_timeout=RPC_TIMEOUT)
            except AsyncActivityCancelledError:
                await self._obey_cancel()
            except RPCError as error:
                if error.status is RPCStatusCode.NOT_FOUND:
                    self.cancel.set(CancelReason.LEASE_LOST)
                return False
            self._heard_at = sent_at
            self._lifetime.renew()
            return True

    async def _obey_cancel(self) -> None:
        """A heartbeat's answer says that the work must stop, but not why."""
        if self.cancel.reason is None:
            reason = CancelReason.OWNER
            with suppress(RPCError):
                handle = self._client.get_activity_handle(self._handover.id)
                reason = cancel_reason(await handle.describe(rpc_timeout=_BEAT_EVERY))
            self.cancel.set(reason)

    def _reported_calls(self) -> tuple[Calls, ...]:
        alike = defaultdict(list)
        for number, answer in self._calls.items():
            alike[answer].append(number)
        return tuple(
            Calls(tool=tool, stopped_by=stopped_by, numbers=tuple(numbers))
            for (tool, stopped_by), numbers in alike.items()
        )

    async def _send_the_last(self, steps: Sequence[Step]) -> None:
        """While Temporal is away, the report could not be sent either."""
        give_up_at = self._loop.time() + self._handover.lease.total_seconds()
        while not await self._journal.send(steps) and self._loop.time() < give_up_at:
            await asyncio.sleep(_BEAT_EVERY.total_seconds())

    def _report(self, receipt: Receipt) -> Report:
        """Within Temporal's limit and the ledger's."""
        # The coordinator cannot see this machine's key change, so it gets no fingerprint of it.
        changes: dict[str, object] = {"key_fingerprint": None, "result": NO_RESULT, "steps": ()}
        if receipt.failure and receipt.failure.code == CancelReason.LEASE_LOST:
            changes["failure"] = _out_of_contact(receipt.failure.phase).failure
        elif receipt.failure and receipt.failure.failure_class is FailureClass.CONFIGURATION:
            changes["failure"] = _to_fix_here(receipt.failure, self._handover.queue)
        bare = Report(receipt=receipt.model_copy(update=changes), calls=self._reported_calls())
        room = self._handover.service.max_payload_bytes - pack(bare).payload.ByteSize()
        result = results.fit(receipt.result, min(room, results.MAX_RESULT_BYTES))
        if result is None:
            return bare.model_copy(update={"receipt": unstored(bare.receipt)})
        whole = bare.receipt.model_copy(update={"result": result})
        return bare.model_copy(update={"receipt": whole})


def _to_fix_here(failure: Failure, queue: str) -> Failure:
    """The owner reads the remedy on another machine, where following it would change nothing."""
    where = f"It ran on a worker of the queue {queue}, which has its own keys and files."
    return failure.model_copy(update={"remedy": f"{where} {failure.remedy}"})


def _out_of_contact(phase: Phase) -> Failed:
    return Failed(
        FailureClass.INFRASTRUCTURE,
        phase,
        "out-of-contact",
        "Its worker could not reach Temporal, and so could not know that it may go on.",
        "Check Temporal, and the worker's connection to it.",
        retryable=True,
    )
