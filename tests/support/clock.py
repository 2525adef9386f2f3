"""A clock that moves only when a test moves it."""

from datetime import UTC, datetime

from watchbill.base.clock import Clock
from watchbill.base.durations import parse_duration


class TestClock(Clock):
    __test__ = False

    def __init__(self, start="2027-03-01T06:00:00Z"):
        self._now = at(start)
        self._elapsed = 0.0
        self.sleeps = []

    def now(self):
        return self._now

    def monotonic(self):
        return self._elapsed

    def wait(self, event, seconds):
        """Look again soon, since another thread may move this clock at any moment."""
        event.wait(min(seconds, 0.005))

    async def sleep(self, seconds):
        """Note the wait, and skip it."""
        self.sleeps.append(seconds)

    def advance(self, duration):
        step = parse_duration(duration)
        self._now += step
        self._elapsed += step.total_seconds()

    def jump_to(self, moment):
        """Change the time of day alone, as a laptop's sleep or a corrected clock does."""
        self._now = at(moment)


def at(text):
    return datetime.fromisoformat(text).astimezone(UTC)
