"""The journal: what an attempt asked, heard, called and used, written down as it happens.

- An entry holds only what is new. The entries in order are the whole conversation: a reply is
  followed by its calls, and each call's result names it by number.
- Entries are redacted whole on the way in, and never change afterwards.
- A call is stored, with all that came before it, by the same step that lets it through the gate.
  A call with no result was therefore begun, or about to be, and must never be made again.
- Each request is settled by one usage entry. While one is not, the attempt's usage is unknown.
- Other entries are stored within a moment, several at once. What could not be stored is offered
  again, so whoever stores steps must ignore those that it already has.
"""

import asyncio
import copy
import itertools
import threading
import uuid
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal, Protocol, Self, TypeVar, cast

from pydantic import Field, JsonValue

from watchbill.agents.turn import Usage
from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.base.records import Record
from watchbill.base.secrets import Secrets

LONGEST_DELAY_SECONDS = 0.2

_RETRY_SECONDS = 2


class RequestEntry(Record):
    """One try at asking the model. The results since the last reply go with it."""

    kind: Literal["request"] = "request"
    instructions: str = ""
    text: str = ""
    """The words that this request adds: the prompt, or something said along the way."""


class ReplyEntry(Record):
    kind: Literal["reply"] = "reply"
    text: str = ""


class CallEntry(Record):
    kind: Literal["call"] = "call"
    number: int
    tool: str
    arguments: JsonValue
    """As the tool gets them, or the model's text if that is not JSON."""
    changing: bool
    """Whether the tool can change anything outside the conversation."""


class Outcome(StrEnum):
    RETURNED = "returned"
    ERROR = "error"
    REFUSED = "refused"
    """The call was not made."""
    HELD = "held"
    """It was not made, and may be later."""


class ResultEntry(Record):
    kind: Literal["result"] = "result"
    call: int
    outcome: Outcome = Outcome.RETURNED
    text: str
    """As the model is told it."""


class WaitEntry(Record):
    kind: Literal["wait"] = "wait"
    seconds: float
    reason: str


class UsageEntry(Record):
    """What one request used. One that was never sent counts no request."""

    kind: Literal["usage"] = "usage"
    usage: Usage


class ConnectionEntry(Record):
    """A connection that a command asked for."""

    kind: Literal["connection"] = "connection"
    host: str
    port: int
    allowed: bool


class NoteEntry(Record):
    """Something that Watchbill did or noticed, which the owner should know."""

    kind: Literal["note"] = "note"
    code: str
    text: str


JournalEntry = Annotated[
    RequestEntry
    | ReplyEntry
    | CallEntry
    | ResultEntry
    | WaitEntry
    | UsageEntry
    | ConnectionEntry
    | NoteEntry,
    Field(discriminator="kind"),
]

EntryT = TypeVar("EntryT", bound=JournalEntry)


class Step(Record):
    """An entry on its way to the ledger. Its first two fields identify it within its run."""

    writer: str
    position: int
    at: datetime | None = None
    """When it happened, if that may be long before it is stored."""
    label: str = ""
    """Which conversation it belongs to, where an attempt has several at once."""
    entry: JournalEntry


class Gate(Protocol):
    """An attempt's way to the ledger."""

    async def record(self, steps: Sequence[Step]) -> None:
        """Store steps. Raises `Failed` if that cannot be done now."""

    async def admit(self, call: CallEntry, steps: Sequence[Step]) -> None:
        """Store steps, and decide on a call. Raises `Failed` to deny it, which ends the turn."""


class NoLedger:
    """The gate of work that is no run of an automation. It keeps nothing, and allows no call."""

    async def record(self, steps: Sequence[Step]) -> None:
        return

    async def admit(self, call: CallEntry, steps: Sequence[Step]) -> None:
        message = f"The model called {call.tool!r}, and this work has no tools."
        raise Failed(FailureClass.POLICY, Phase.TOOL, "no-tools", message, "Use another model.")


class Journal:
    """Made on the loop of its attempt. `write` and `note` may be called from any thread."""

    def __init__(self, gate: Gate, secrets: Secrets) -> None:
        self._queue = _Queue(gate)
        self._secrets = secrets
        self._calls = itertools.count(1)
        self._label = ""

    def labelled(self, label: str) -> Self:
        """The same journal, for one of several conversations."""
        part = copy.copy(self)
        part._label = label
        return part

    def write(self, entry: EntryT) -> EntryT:
        """Add an entry without waiting for the ledger, and return it as it will be stored."""
        # Only free text, since a secret may well be a word such as "result".
        texts = {
            name: self._secrets.redact(value)
            for name, value in entry
            if name != "kind" and type(value) in (str, list, dict)
        }
        entry = cast(EntryT, entry.model_copy(update=texts))
        self._queue.add(self._label, entry)
        return entry

    def note(self, code: str, text: str) -> None:
        self.write(NoteEntry(code=code, text=text))

    def connection(self, host: str, port: int, allowed: bool) -> None:
        self.write(ConnectionEntry(host=host, port=port, allowed=allowed))

    def call(self, tool: str, arguments: JsonValue, *, changing: bool) -> CallEntry:
        """Add a call that the model asked for. It may be made once `admit` has returned."""
        number = next(self._calls)
        return self.write(
            CallEntry(number=number, tool=tool, arguments=arguments, changing=changing)
        )

    async def admit(self, call: CallEntry) -> None:
        """Raises `Failed` unless the call is both stored and allowed."""
        await self._queue.store(call)

    async def flush(self) -> None:
        """Store what has been written. If the ledger is away, it goes with the next steps."""
        await self._queue.flush()

    def close(self) -> tuple[Step, ...]:
        """The steps that may not be stored yet, which go to the ledger with the receipt."""
        return self._queue.close()


class _Queue:
    """The steps that are not known to be stored, in order."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._loop = asyncio.get_running_loop()
        self._writer = uuid.uuid4().hex[:12]
        self._positions = itertools.count()
        self._steps: list[Step] = []
        self._adding = threading.Lock()
        self._storing = asyncio.Lock()
        self._timer: asyncio.TimerHandle | None = None
        self._flushing: set[asyncio.Task[None]] = set()
        self._closed = False

    def add(self, label: str, entry: JournalEntry) -> None:
        with self._adding:
            position = next(self._positions)
            self._steps.append(
                Step(writer=self._writer, position=position, label=label, entry=entry)
            )
        with suppress(RuntimeError):  # The loop has closed, long after the attempt.
            self._loop.call_soon_threadsafe(self._flush_in, LONGEST_DELAY_SECONDS)

    async def store(self, call: CallEntry | None) -> None:
        async with self._storing:
            self._stop_timer()
            steps = tuple(self._steps)
            if call:
                await self._gate.admit(call, steps)
            elif steps:
                await self._gate.record(steps)
            with self._adding:
                del self._steps[: len(steps)]
            if not self._steps:
                self._stop_timer()

    async def flush(self) -> None:
        try:
            await self.store(None)
        except Failed:
            self._flush_in(_RETRY_SECONDS)

    def close(self) -> tuple[Step, ...]:
        self._closed = True
        self._stop_timer()
        for task in self._flushing:
            task.cancel()
        return tuple(self._steps)

    def _flush_in(self, seconds: float) -> None:
        if self._steps and not self._timer and not self._closed:
            self._timer = self._loop.call_later(seconds, self._start_flush)

    def _start_flush(self) -> None:
        self._timer = None
        task = asyncio.create_task(self.flush())
        self._flushing.add(task)
        task.add_done_callback(self._flushing.discard)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
