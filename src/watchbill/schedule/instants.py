"""Time as whole numbers, which are exact, quick and cannot overflow.

An *instant* is microseconds since 1970 in UTC. A *wall time* is an instant plus a zone's offset:
what a clock on the wall reads, so that `wall % DAY` is the time of day. A pair `start, end`
includes its start and excludes its end.
"""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from typing import NamedTuple

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)

# The calendar stops far short of year 9999, so that adding a duration to a slot is always safe.
YEARS = range(1970, 3000)


def to_instant(moment: datetime) -> int:
    return (moment - EPOCH) // MICROSECOND


def to_datetime(instant: int) -> datetime:
    return EPOCH + instant * MICROSECOND


END_OF_CALENDAR = to_instant(datetime(YEARS.stop, 1, 1, tzinfo=UTC))


class Batch(NamedTuple):
    """One or more slots in order, at `origin` plus each step. They can be counted unvisited."""

    origin: int
    steps: Sequence[int]


class SlotList:
    """Consecutive batches read as one list, which costs no more for a billion slots than a few."""

    def __init__(self, batches: Iterable[Batch]) -> None:
        self._batches = list(batches)
        sizes = (len(batch.steps) for batch in self._batches)
        self._slots_before = list(accumulate(sizes, initial=0))

    def __len__(self) -> int:
        return self._slots_before[-1]

    def __getitem__(self, index: int) -> datetime:
        position = bisect_right(self._slots_before, index) - 1
        origin, steps = self._batches[position]
        return to_datetime(origin + steps[index - self._slots_before[position]])
