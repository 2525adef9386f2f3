"""The executor seam, stretched between machines: a handover goes out, and a report comes back.

A worker cannot ask the ledger, so a handover carries the gate's answers as they stood at dispatch.
A report carries what the gate was asked, for the audit. The journal comes back as it is written.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Protocol

from watchbill.automations.executors.executor import Snapshot
from watchbill.automations.receipts import Receipt
from watchbill.base.cancel import CancelReason, CancelSignal
from watchbill.base.errors import WatchbillError
from watchbill.base.records import Record
from watchbill.config.policy import Action, Initiator, ResourceKind
from watchbill.policy.rules import Decision, Ground, Permission, Request


class Blocked(WatchbillError):
    """Work cannot reach a worker now, and waits. The remedy goes into a notice."""


class Service(Record):
    """What carries handovers, as it describes itself."""

    id: str
    """Changes if it loses its memory, after which it cannot tell what it has run."""
    remembers: timedelta
    """For how long it keeps an attempt that has ended."""
    max_payload_bytes: int


@dataclass(frozen=True)
class Reading:
    """How a queue stood when it was last looked at. It has one of the two."""

    service: Service | None = None
    blocked: Blocked | None = None


class Ruling(Record):
    ground: Ground
    rule: int | None = None


class Handover(Record):
    snapshot: Snapshot
    queue: str
    initiator: Initiator
    rulings: dict[str, Ruling]
    """By tool. Any other is denied."""
    service: Service
    made_at: datetime
    lease: timedelta
    """How long a worker may be silent before it counts as lost."""
    cancel_grace: timedelta

    @property
    def id(self) -> str:
        return f"{self.snapshot.run_id}-{self.snapshot.start}"

    def decision(self, tool: str) -> Decision:
        permission = Permission(Action.CALL, ResourceKind.TOOL, tool)
        request = Request(self.snapshot.definition.subject, permission, self.initiator)
        ruling = self.rulings.get(tool, Ruling(ground=Ground.NO_GRANT))
        return Decision(request, ruling.ground, ruling.rule)


class Calls(Record):
    """The times that the gate was asked about one tool, and gave one answer."""

    tool: str
    stopped_by: str | None = None
    """Why the gate refused, when that was not the handover's ruling."""
    numbers: tuple[int, ...]
    """Those of the calls, in the attempt's journal."""


class Report(Record):
    receipt: Receipt
    calls: tuple[Calls, ...] = ()
    may_retry: bool = True


class Fleet(Protocol):
    """The executor of all work that names a queue."""

    async def look(self, queue: str) -> Reading:
        """Whether the queue has a worker. This sends no work."""

    async def follow(
        self, handover: Handover, cancel: CancelSignal, note: Callable[[Reading | None], None]
    ) -> Report:
        """See an attempt to its end, first starting it unless any process has already.

        It outlasts any outage. Meanwhile it gives `note` each reading that bears on the attempt.
        Cancelling the coroutine leaves the attempt running.
        """

    async def cancel(self, reasons: Mapping[str, CancelReason]) -> None:
        """Try once to stop attempts, by the ids of their handovers. May raise `Blocked`."""

    async def close(self) -> None: ...
