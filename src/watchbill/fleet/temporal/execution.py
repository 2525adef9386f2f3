"""One attempt in Temporal, as a coordinator sees it.

Temporal refuses a second execution with an id that it remembers, so any number of coordinators may
ask for the start and the work begins once. When it may have forgotten the id, nobody asks.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime

from temporalio.client import (
    ActivityExecutionDescription,
    ActivityExecutionStatus,
    ActivityFailureError,
    Client,
)
from temporalio.common import ActivityIDReusePolicy, RawValue, RetryPolicy
from temporalio.exceptions import ActivityAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from watchbill.automations.executors.remote import Calls, Handover, Report
from watchbill.automations.receipts import lost, not_begun
from watchbill.automations.scheduler.jobs import LONGEST_PREPARATION
from watchbill.base.cancel import CancelReason, CancelSignal, stopped
from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.fleet.temporal import connection
from watchbill.fleet.temporal.connection import RPC_TIMEOUT, blocking_on_errors
from watchbill.fleet.temporal.payloads import ACTIVITY, NOWHERE, pack, unpack

_LOOK_EVERY_SECONDS = 1


class Execution:
    def __init__(self, client: Client, handover: Handover, cancel: CancelSignal) -> None:
        self._client = client
        self._handover = handover
        self._cancel = cancel
        self._handle = client.get_activity_handle(handover.id, result_type=RawValue)
        self._is_taken = False

    async def see_through(self, now: datetime, meanwhile: Callable[[], Awaitable[None]]) -> Report:
        """Raises `Blocked` when contact is lost, and can then simply be called again."""
        handover, argument = self._handover, pack(self._handover)
        if argument.payload.ByteSize() > handover.service.max_payload_bytes:
            return Report(receipt=not_begun(_too_large(handover).failure))
        service = await connection.describe(self._client)
        is_remembered = now - handover.made_at < service.remembers / 2
        with blocking_on_errors():
            if service.id == handover.service.id and is_remembered:
                await self._start(argument)
            try:
                return await self._wait(meanwhile)
            except RPCError as error:
                if error.status is not RPCStatusCode.NOT_FOUND:
                    raise
        message = "Temporal no longer knows this attempt, so a worker may have run it."
        return Report(receipt=lost("attempt-forgotten", message))

    async def is_taken(self) -> bool:
        """Whether a worker has it."""
        if not self._is_taken:
            described = await self._handle.describe(rpc_timeout=RPC_TIMEOUT)
            self._is_taken = described.last_started_time is not None
        return self._is_taken

    async def _start(self, argument: RawValue) -> None:
        handover = self._handover
        definition = handover.snapshot.definition
        # The worker keeps the real deadline. This one is for a worker that fails to.
        slack = LONGEST_PREPARATION + handover.cancel_grace + handover.lease
        with suppress(ActivityAlreadyStartedError):
            await self._client.start_activity(
                ACTIVITY,
                argument,
                id=handover.id,
                # Unwanted work still takes its id, or a frozen coordinator could start it later.
                task_queue=NOWHERE if self._cancel.reason else handover.queue,
                start_to_close_timeout=definition.limits.timeout + slack,
                heartbeat_timeout=handover.lease,
                retry_policy=RetryPolicy(maximum_attempts=1),
                id_reuse_policy=ActivityIDReusePolicy.REJECT_DUPLICATE,
                summary=definition.id,
                rpc_timeout=RPC_TIMEOUT,
            )

    async def _wait(self, meanwhile: Callable[[], Awaitable[None]]) -> Report:
        outcome = asyncio.create_task(self._handle.result())
        is_told = False
        try:
            while not outcome.done():
                if self._cancel.reason and not is_told:
                    await request_cancel(self._client, self._handover.id, self._cancel.reason)
                    is_told = True
                pause = asyncio.create_task(asyncio.wait([outcome], timeout=_LOOK_EVERY_SECONDS))
                with suppress(Failed):
                    await (pause if is_told else self._cancel.guard(pause, Phase.WORK))
                    if not outcome.done():
                        await meanwhile()
        finally:
            outcome.cancel()
            await asyncio.gather(outcome, return_exceptions=True)
        if outcome.cancelled():  # How the library reports a poll that the server dropped.
            raise RPCError("the connection was closed", RPCStatusCode.UNAVAILABLE, b"")
        try:
            return _read(outcome.result())
        except ActivityFailureError:
            return await self._inquest()

    async def _inquest(self) -> Report:
        """A worker always returns a report, so this attempt had no worker, or lost it."""
        described = await self._handle.describe(
            include_heartbeat_details=True, rpc_timeout=RPC_TIMEOUT
        )
        if described.last_started_time is None:
            reason = self._cancel.reason or cancel_reason(described)
            return Report(receipt=not_begun(stopped(reason, Phase.SETUP).failure))
        calls: tuple[Calls, ...] = ()
        with suppress(ValueError):
            calls = tuple(map(Calls.model_validate, await described.heartbeat_details() or ()))
        worker = described.last_worker_identity
        if described.status is ActivityExecutionStatus.TIMED_OUT:
            message = f"Its worker ({worker}) died, froze or lost contact with Temporal."
        else:
            message = f"Temporal ended it with no report from its worker ({worker})."
        return Report(receipt=lost("worker-lost", message), calls=calls)


async def request_cancel(client: Client, execution_id: str, reason: CancelReason) -> None:
    try:
        handle = client.get_activity_handle(execution_id)
        await handle.cancel(reason=reason.value, rpc_timeout=RPC_TIMEOUT)
    except RPCError as error:
        # It is not there, has ended, or was asked already.
        if error.status not in (RPCStatusCode.NOT_FOUND, RPCStatusCode.FAILED_PRECONDITION):
            raise


def cancel_reason(described: ActivityExecutionDescription) -> CancelReason:
    """A cancel from Temporal's own tools has a reason in free words, and counts as the owner's."""
    try:
        return CancelReason(described.canceled_reason or "")
    except ValueError:
        return CancelReason.OWNER


def _read(value: RawValue) -> Report:
    try:
        return unpack(value, Report)
    except ValueError:
        message = "The report of its worker cannot be read. Run one version of Watchbill on both."
        return Report(receipt=lost("unreadable-report", message, Phase.RECORD))


def _too_large(handover: Handover) -> Failed:
    message = f"It is over the {handover.service.max_payload_bytes:,} bytes that Temporal carries."
    remedy = "Shorten the prompt, or the answer that remember_last brings along."
    return Failed(FailureClass.CONFIGURATION, Phase.SETUP, "too-large-to-send", message, remedy)
