"""One clock for all of a campaign's processes, which the campaign can set."""

import mmap
import time
from datetime import UTC, datetime, timedelta

from watchbill.base.clock import Clock

START = datetime(2027, 3, 1, 6, tzinfo=UTC)
SPEED = 3
_LONGEST_WAIT = 0.05


class SharedClock(Clock):
    """The time of day runs at `SPEED`, from an offset that lives in a mapped file."""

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
        return START + timedelta(seconds=time.monotonic() * SPEED + self._offset[0])

    def wait(self, event, seconds):
        event.wait(min(seconds / SPEED, _LONGEST_WAIT))

    def jump(self, seconds):
        self._offset[0] += seconds

    def set(self, moment):
        self.jump((moment - self.now()).total_seconds())
