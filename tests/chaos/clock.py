"""One clock for all of a campaign's processes, which the campaign can set."""

import mmap
import time
from datetime import UTC, datetime, timedelta

from watchbill.base.clock import Clock

START = datetime(2027, 3, 1, 6, tzinfo=UTC)
_LOOK_EVERY = 0.025


class SharedClock(Clock):
    """The time of day runs at its real speed, from an offset that lives in a mapped file.

    Most work comes due through the jump after a kill, so a slow machine is given no more of it.
    """

    def __init__(self, path):
        with path.open("r+b") as file:
            # One aligned word, so that no process reads half of a jump.
            self._offset = memoryview(mmap.mmap(file.fileno(), 8)).cast("d")

    @classmethod
    def create(cls, path):
        path.write_bytes(bytes(8))
        clock = cls(path)
        clock.set(START)
        return clock

    def now(self):
        return START + timedelta(seconds=time.monotonic() + self._offset[0])

    def wait(self, event, seconds):
        """A jump ends the wait."""
        offset, end = self._offset[0], time.monotonic() + seconds
        while offset == self._offset[0] and (left := end - time.monotonic()) > 0:
            if event.wait(min(left, _LOOK_EVERY)):
                return

    def jump(self, seconds):
        self._offset[0] += seconds

    def set(self, moment):
        self.jump((moment - self.now()).total_seconds())
