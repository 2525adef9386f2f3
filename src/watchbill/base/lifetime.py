"""How long the commands of an attempt may live, which their supervisors enforce by themselves.

A daemon that is frozen cancels nothing, while a standby takes its tasks over. So each supervisor is
given the deadline and the end of the lease, and a signal for each renewal. Both are on the
machine's monotonic clock, which stands still while a laptop sleeps.
"""

import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from watchbill.base.cancel import CancelReason
from watchbill.base.supervisor import RENEWAL

HEAD_START_SECONDS = 1
"""A daemon that is well reaches the deadline first."""

_TIME_TO_RENEW_SECONDS = 3


class Lifetime:
    def __init__(self, seconds: float = math.inf, lease_seconds: float = math.inf) -> None:
        self._deadline = time.monotonic() + seconds + HEAD_START_SECONDS
        self._lease_seconds = lease_seconds
        self._lease_ends = time.monotonic() + lease_seconds
        self._lapsed_at = -math.inf
        self._supervisors: set[int] = set()

    def terms(self, *, renewed: bool) -> str:
        """For a supervisor's command line. One that will not be `renewed` has only the deadline."""
        # After an outage, a call can be admitted a moment before the lease is renewed.
        soon = time.monotonic() + min(self._lease_seconds, _TIME_TO_RENEW_SECONDS)
        lease_ends = max(self._lease_ends, soon) if renewed else math.inf
        return f"{self._deadline},{lease_ends},{self._lease_seconds}"

    def renew(self) -> None:
        """From any thread."""
        now = time.monotonic()
        if now >= self._lease_ends:
            self._lapsed_at = now
        self._lease_ends = now + self._lease_seconds
        for pid in tuple(self._supervisors):
            with suppress(OSError):
                os.kill(pid, RENEWAL)

    @contextmanager
    def holding(self, supervisor: int) -> Iterator[None]:
        self._supervisors.add(supervisor)
        try:
            yield
        finally:
            self._supervisors.discard(supervisor)

    def ran_out(self, since: float) -> CancelReason | None:
        """Why a supervisor that began then will have killed its command, if it has."""
        now = time.monotonic()
        if now >= self._deadline:
            return CancelReason.DEADLINE
        has_lapsed = now >= self._lease_ends or self._lapsed_at >= since
        return CancelReason.LEASE_LOST if has_lapsed else None


LIFETIME: ContextVar[Lifetime | None] = ContextVar("lifetime", default=None)
"""That of the attempt which this task belongs to."""
