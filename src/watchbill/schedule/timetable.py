"""A schedule's slots.

Every question is answered from one stream, `Timetable._batches`, so the next slot and the count
of missed slots cannot disagree. The stream rises strictly in UTC, because it walks the zone's
stretches of unchanging offset in order and maps wall times to instants within each. That alone
gives the `literal` rule: no stretch shows a skipped time, and two show a repeated one.

A batch holds up to a day of slots or more, so the cost follows the days and never the slots.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import lru_cache

from watchbill.base.digests import digest
from watchbill.schedule.cron import Cron, load_cron
from watchbill.schedule.form import Dst, Schedule
from watchbill.schedule.instants import (
    DAY,
    END_OF_CALENDAR,
    EPOCH,
    MICROSECOND,
    Batch,
    SlotList,
    to_datetime,
    to_instant,
)
from watchbill.schedule.times import ALL_DAY
from watchbill.schedule.zones import stretches

# The rarest day that cron can name, 29 February on a given weekday, can be 40 years away.
_LONGEST_WAIT = 50 * 366 * DAY
_LONGEST_CLOCK_CHANGE = DAY
_MILLISECOND = timedelta(milliseconds=1)


class Timetable:
    """The slots of one automation's resolved schedule.

    A slot is due `delay` after its nominal time, which stays its identity.
    """

    def __init__(self, schedule: Schedule, automation_id: str, default_anchor: datetime) -> None:
        self.delay = _delay(schedule.jitter, automation_id)
        self._schedule = schedule
        self._zone = schedule.zone
        self._hours = schedule.hours
        self._anchor = to_instant(schedule.at or schedule.anchor or default_anchor)
        self._start = to_instant(schedule.starts) if schedule.starts else 0
        if not schedule.cron:
            self._start = max(self._start, self._anchor)
        self._end = to_instant(schedule.ends) + 1 if schedule.ends else END_OF_CALENDAR
        self._last_answer: tuple[int | None, datetime | None] = (None, None)

    @staticmethod
    def shared(schedule: Schedule, automation_id: str, default_anchor: datetime) -> "Timetable":
        """One for all automations with the same slots, which then find their next slot once."""
        return _shared(
            schedule,
            automation_id if schedule.jitter else "",
            EPOCH if schedule.cron else default_anchor,
        )

    def next_after(self, moment: datetime) -> datetime | None:
        """The first slot strictly later than `moment`, unless there is none in fifty years."""
        start = max(to_instant(moment) + 1, self._start)
        asked, slot = self._last_answer
        if start != asked:
            batch = next(self._batches(start, start + _LONGEST_WAIT), None)
            slot = None if batch is None else to_datetime(batch.origin + batch.steps[0])
            self._last_answer = start, slot
        return slot

    def upcoming(self, moment: datetime, count: int) -> list[datetime]:
        """The next `count` slots after `moment`, or as many as are left."""
        slots: list[datetime] = []
        while len(slots) < count and (slot := self.next_after(moment)):
            slots.append(slot)
            moment = slot
        return slots

    def between(self, first: datetime, last: datetime) -> SlotList:
        """The slots from `first` to `last`, both included."""
        return SlotList(self._batches(to_instant(first), to_instant(last) + 1))

    def _batches(self, start: int, end: int) -> Iterator[Batch]:
        start = max(start, self._start)
        end = min(end, self._end)
        if start >= end:
            return iter(())
        if self._schedule.every:
            return self._interval_batches(self._schedule.every // MICROSECOND, start, end)
        if self._schedule.cron:
            cron = load_cron(self._schedule.cron, self._hours)
            if self._schedule.dst is Dst.ONCE and cron.is_fixed_time:
                return self._once_batches(self._schedule.cron, start, end)
            return self._literal_batches(cron, start, end)
        return iter([Batch(self._anchor, [0])] if start <= self._anchor < end else [])

    def _literal_batches(self, cron: Cron, start: int, end: int) -> Iterator[Batch]:
        for stretch in stretches(self._zone, start, end):
            yield from cron.batches(*stretch)

    def _once_batches(self, expression: str, start: int, end: int) -> Iterator[Batch]:
        """Debian's rule: each wall time fires when the clock first reaches or passes it."""
        at_any_hour = load_cron(expression)
        in_active_hours = load_cron(expression, self._hours)
        # Begin early enough to know whether `start` is inside a repeated period.
        lead_in = start - _LONGEST_CLOCK_CHANGE
        wall_reached = None
        for begins, ends, offset in stretches(self._zone, lead_in, end):
            wall = begins + offset
            if wall_reached is None:
                wall_reached = wall
            fresh_from = max(start, begins, wall_reached - offset)
            was_skipped = at_any_hour.first_wall_time(wall_reached, wall) is not None
            if was_skipped and begins >= start and wall in self._hours:
                yield Batch(begins, [0])
                fresh_from += 1
            yield from in_active_hours.batches(fresh_from, ends, offset)
            wall_reached = max(wall_reached, ends + offset)

    def _interval_batches(self, interval: int, start: int, end: int) -> Iterator[Batch]:
        for opens, closes in self._active_periods(start, end):
            first = opens + (self._anchor - opens) % interval
            if first < closes:
                yield Batch(first, range(0, closes - first, interval))

    def _active_periods(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        if self._hours == ALL_DAY:
            yield start, end
            return
        length = self._hours.length
        for begins, ends, offset in stretches(self._zone, start, end):
            first_opening = self._hours.last_opening(begins + offset) - offset
            for opens in range(first_opening, ends, DAY):
                yield max(opens, begins), min(opens + length, ends)


_shared = lru_cache(maxsize=256)(Timetable)


def _delay(jitter: timedelta | None, automation_id: str) -> timedelta:
    if jitter is None:
        return timedelta(0)
    draw = int(digest(automation_id)[-16:], 16)
    return draw % (jitter // _MILLISECOND) * _MILLISECOND
