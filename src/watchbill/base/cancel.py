"""The one signal that tells work to stop, whatever the reason."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from datetime import timedelta
from enum import StrEnum
from typing import TypeVar

from watchbill.base.clock import Clock
from watchbill.base.failures import Failed, FailureClass, Phase

T = TypeVar("T")


class CancelReason(StrEnum):
    DEADLINE = "deadline"
    OWNER = "cancelled"
    HALT = "halted"
    SHUTDOWN = "shutdown"
    SUPERSEDED = "superseded"
    LEASE_LOST = "lease-lost"
    RUNBOOK_PAUSED = "runbook-paused"
    RUNBOOK_ENDED = "runbook-ended"
    REVOKED = "revoked"


_EXPLANATIONS = {
    CancelReason.DEADLINE: (
        "The time limit ran out.",
        "Raise timeout under [limits], or ask for less work.",
    ),
    CancelReason.OWNER: ("The owner cancelled it.", "Run it again if it is still wanted."),
    CancelReason.HALT: ("Watchbill was halted.", "Run `watchbill unhalt` when it is safe."),
    CancelReason.SHUTDOWN: ("Watchbill was told to stop.", "Run it again if it is still wanted."),
    CancelReason.SUPERSEDED: (
        "A newer run replaced it.",
        'Set overlap = "queue-one" to let each run finish.',
    ),
    CancelReason.LEASE_LOST: (
        "Its lease ran out and another process took over.",
        "Check whether the machine was frozen or overloaded.",
    ),
    CancelReason.RUNBOOK_PAUSED: (
        "A runbook closed its workspace to changes.",
        "`watchbill runbook status` says what the runbook waits for.",
    ),
    CancelReason.RUNBOOK_ENDED: (
        "The runbook that it worked on has ended.",
        "`watchbill runbook status` names the final report.",
    ),
    CancelReason.REVOKED: (
        "Policy took away something that its worker had been told to allow.",
        "Run it again if it is still wanted, under the rules as they are now.",
    ),
}


def stopped(reason: CancelReason, phase: Phase) -> Failed:
    """The failure of work that obeyed a cancel signal."""
    timed_out = reason is CancelReason.DEADLINE
    failure_class = FailureClass.TIMEOUT if timed_out else FailureClass.CANCELLED
    return Failed(failure_class, phase, reason.value, *_EXPLANATIONS[reason])


class CancelSignal:
    """Set once, from any thread. The first reason stands."""

    def __init__(self, clock: Clock | None = None) -> None:
        self.clock = clock or Clock()
        self._deadline: float | None = None
        self.reason: CancelReason | None = None
        self._lock = threading.Lock()
        self._listeners: list[Callable[[], object]] = []

    def set(self, reason: CancelReason) -> None:
        with self._lock:
            if self.reason is None:
                self.reason = reason
                for listener in self._listeners:
                    listener()

    def announce_limit(self, limit: timedelta) -> None:
        """Say when its holder will set it for lack of time, so that no wait is begun in vain."""
        self._deadline = self.clock.monotonic() + limit.total_seconds()

    def seconds_left(self) -> float | None:
        return None if self._deadline is None else self._deadline - self.clock.monotonic()

    def check(self, phase: Phase) -> None:
        """Raise `Failed` if the signal is set."""
        if self.reason is not None:
            raise stopped(self.reason, phase)

    async def guard(self, work: Awaitable[T], phase: Phase) -> T:
        """Await `work`. If the signal is set, cancel it, let it clean up, and raise `Failed`."""
        loop = asyncio.get_running_loop()
        task = asyncio.ensure_future(work)

        def interrupt() -> None:
            loop.call_soon_threadsafe(task.cancel)

        with self._lock:
            self._listeners.append(interrupt)
            if self.reason is not None:
                task.cancel()
        try:
            return await task
        except asyncio.CancelledError:
            self.check(phase)
            raise
        finally:
            with self._lock:
                self._listeners.remove(interrupt)
