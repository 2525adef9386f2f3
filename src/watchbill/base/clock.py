"""Time, as an object that tests can replace."""

import threading
import time
from datetime import UTC, datetime


class Clock:
    def now(self) -> datetime:
        """The time of day, in UTC. It can jump either way."""
        return datetime.now(UTC)

    def monotonic(self) -> float:
        """Seconds for measuring how long something takes. They never jump."""
        return time.monotonic()

    def wait(self, event: threading.Event, seconds: float) -> None:
        """Sleep until `event` is set or `seconds` have passed."""
        event.wait(seconds)

    async def sleep(self, seconds: float) -> None:
        import asyncio  # Most commands need a clock, and few an event loop.

        await asyncio.sleep(seconds)
