"""The executor seam: a snapshot, a gate and a cancel signal go in, and a receipt comes out.

An executor never writes to the ledger. A snapshot and a receipt are plain JSON, so the two ends
need not share a process.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime

from watchbill.agents.journal import Gate
from watchbill.agents.turn import Ceiling, Usage
from watchbill.automations.definitions.definition import Definition
from watchbill.automations.receipts import Receipt
from watchbill.automations.states import Mode, Trigger
from watchbill.base.cancel import CancelSignal
from watchbill.base.home import Home
from watchbill.base.records import Record
from watchbill.changes.bases import Base
from watchbill.changes.work import Unproven
from watchbill.sandbox.writes import WriteLog


class Previous(Record):
    """What the last successful production run left behind."""

    started_at: datetime
    context_digest: str | None
    """None also when the work has been edited since."""
    output: str | None = None
    """The last answer that had something to say, for work that remembers it."""
    reported_at: datetime | None = None
    """When that run began. None if a later one has said that all is well."""


class Addition(Record):
    """Words that the owner has approved, which follow an agent's prompt. They grant nothing."""

    id: str
    text: str


class Inputs(Record):
    """What an earlier run was given, in place of which nothing is gathered anew."""

    context: str | None = None
    left_out: int = 0
    payload: str | None = None


class Earlier(Record):
    """Where the run left off that this one continues."""

    run_id: str
    account: str
    """Its journal in words, after those of the runs that it continued. It is untrusted."""
    said: tuple[str, ...]
    """What the owner has asked for since the job's prompt."""
    made: tuple[str, ...]
    """The fingerprints of the calls that are not to be repeated."""
    base: Base | None
    commit: str | None
    """These two are for work on a branch that has not landed."""
    kept: str | None
    """The folder with its files that git does not hold."""


@dataclass(slots=True, kw_only=True)
class Snapshot:
    """No `Record`, because its parts are checked already and a tick makes one for each run."""

    run_id: str
    attempt: int
    trigger: Trigger
    mode: Mode
    scheduled_at: datetime
    digest: str
    definition: Definition
    previous: Previous | None = None
    additions: tuple[Addition, ...] = ()
    notes: dict[str, str] | None = None
    """By name, what earlier runs kept with `remember`. It is untrusted."""
    ceiling: Ceiling | None = None
    """In place of the definition's, where the budget has a say in it."""
    payload: str | None = None
    """What came with the event that triggered it. It is untrusted."""
    inputs: Inputs | None = None
    earlier: Earlier | None = None
    unproven: tuple[Unproven, ...] = ()
    """For work in place that has a check."""
    times_put_off: int = 0
    used_before: Usage | None = None
    """What this attempt is known to have used of its caps before it was put off."""

    def log_if_watching(self, home: Home) -> WriteLog | None:
        """Where to note what the owner's own code writes, if that could start the job again."""
        on = self.definition.on
        return WriteLog.of(home, self.run_id) if on and on.files else None

    @property
    def start(self) -> str:
        """Tells this start of the run from every other, since one attempt may have several."""
        return f"{self.attempt}.{self.times_put_off}" if self.times_put_off else str(self.attempt)

    @property
    def ceiling_in_force(self) -> Ceiling:
        return self.ceiling or self.definition.limits.ceiling or Ceiling()


Blocking = Callable[[Snapshot, CancelSignal], Receipt | Awaitable[Receipt]]
"""Does what `Executor.execute` does. If it returns an awaitable, that is the rest of the work."""


class Executor(ABC):
    @abstractmethod
    async def execute(self, snapshot: Snapshot, gate: Gate, cancel: CancelSignal) -> Receipt:
        """Do the work once. Every foreseen failure is in the receipt."""

    def blocking(self, definition: Definition) -> Blocking | None:
        """A way to do this work on a thread, which spares it the event loop."""
        return None

    def is_available(self, definition: Definition) -> bool:
        """Whether this process has what the definition pins."""
        return True

    def needs_preparing(self, definition: Definition) -> bool:
        """Whether `prepare` must finish between the claim and the start."""
        return False

    async def prepare(self, definition: Definition) -> None:  # noqa: B027
        """Do slow set-up that is safe to repeat, outside the time limit. May raise `Failed`."""

    def key_fingerprint(self, definition: Definition) -> str | None:
        """A value that changes when the work's API key does, and from which it cannot be had."""
        return None

    async def close(self) -> None:  # noqa: B027
        """Stop whatever was kept warm between runs."""
