"""An attempt's journal on its way from a worker, which cannot reach the ledger.

It is a stream of JSON lines in numbered pages. Each page is the input of an execution that no
worker serves, because Temporal keeps that, whereas it keeps only an attempt's last heartbeat. So a
page outlives its worker, and waits for a coordinator that is down. Pages are sent in order and
never change: the first that is missing is the end so far.
"""

import asyncio
import json
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from temporalio.client import Client
from temporalio.common import ActivityIDReusePolicy, RetryPolicy
from temporalio.exceptions import ActivityAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from watchbill.agents.journal import Step
from watchbill.automations.executors.remote import Handover
from watchbill.fleet.temporal.connection import RPC_TIMEOUT
from watchbill.fleet.temporal.payloads import NOWHERE, pack

_PAGE = "watchbill.journal"
_LARGEST_PAGE_BYTES = 1024 * 1024


class JournalSender:
    def __init__(self, client: Client, handover: Handover) -> None:
        self._client = client
        self._handover = handover
        self._page_bytes = min(_LARGEST_PAGE_BYTES, handover.service.max_payload_bytes // 2)
        self._unsent: deque[bytes] = deque()
        self._pages_sent = 0
        self._positions: dict[str, int] = {}
        self._sending = asyncio.Lock()

    async def send(self, steps: Sequence[Step]) -> bool:
        """Whether Temporal has them all. What it has not is sent first the next time."""
        now = datetime.now(UTC)
        new = [step for step in steps if step.position > self._positions.get(step.writer, -1)]
        self._positions |= {step.writer: step.position for step in new}
        lines = (pack(step.model_copy(update={"at": now})).payload.data + b"\n" for step in new)
        data, size = b"".join(lines), self._page_bytes
        self._unsent += (data[start : start + size] for start in range(0, len(data), size))
        async with self._sending:
            while self._unsent:
                try:
                    await self._send_page(self._unsent[0])
                except RPCError:
                    return False
                self._unsent.popleft()
                self._pages_sent += 1
        return True

    async def _send_page(self, page: bytes) -> None:
        with suppress(ActivityAlreadyStartedError):
            await self._client.start_activity(
                _PAGE,
                page,
                id=_page_id(self._handover, self._pages_sent),
                task_queue=NOWHERE,
                schedule_to_close_timeout=timedelta(seconds=1),
                retry_policy=RetryPolicy(maximum_attempts=1),
                id_reuse_policy=ActivityIDReusePolicy.REJECT_DUPLICATE,
                rpc_timeout=RPC_TIMEOUT,
            )


class JournalReader:
    def __init__(self, handover: Handover) -> None:
        self.steps: list[Step] = []
        """Those that have arrived. The caller removes what it has stored."""
        self._handover = handover
        self._pages_read = 0
        self._unfinished_line = b""

    async def catch_up(self, client: Client) -> None:
        while (page := await self._next_page(client)) is not None:
            self._pages_read += 1
            *lines, self._unfinished_line = (self._unfinished_line + page).split(b"\n")
            for line in lines:
                with suppress(ValueError):  # From another version. The rest may still be read.
                    self.steps.append(Step.model_validate(json.loads(line)))

    async def _next_page(self, client: Client) -> bytes | None:
        handle = client.get_activity_handle(_page_id(self._handover, self._pages_read))
        try:
            described = await handle.describe(include_input=True, rpc_timeout=RPC_TIMEOUT)
        except RPCError as error:
            if error.status is RPCStatusCode.NOT_FOUND:
                return None
            raise
        assert described.raw_input is not None
        return described.raw_input.payloads[0].data


def _page_id(handover: Handover, number: int) -> str:
    return f"{handover.id}-journal-{number}"
