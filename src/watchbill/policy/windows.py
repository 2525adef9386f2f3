"""The fixed windows in which a budget counts."""

from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from watchbill.base.durations import parse_duration
from watchbill.config.policy import MONTH

_DAY = timedelta(days=1)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Window(NamedTuple):
    start: datetime
    end: datetime

    def covers(self, moment: datetime) -> bool:
        return self.start <= moment < self.end


@lru_cache(maxsize=128)  # What is due together asks for the same one.
def window_at(moment: datetime, period: str, zone: ZoneInfo) -> Window:
    """Months and whole days follow the zone's calendar. Other periods count from 1970 in UTC."""
    today = moment.astimezone(zone).date()
    if period == MONTH:
        first = today.replace(day=1)
        return _between(first, (first + 32 * _DAY).replace(day=1), zone)
    length = parse_duration(period)
    if length % _DAY:
        start = moment - (moment - _EPOCH) % length
        return Window(start, start + length)
    # Day 1 of the calendar was a Monday, so weeks start on Mondays.
    first = today - ((today.toordinal() - 1) % length.days) * _DAY
    return _between(first, first + length, zone)


def _between(first: date, after_last: date, zone: ZoneInfo) -> Window:
    start = datetime.combine(first, time(), zone)
    end = datetime.combine(after_last, time(), zone)
    return Window(start.astimezone(UTC), end.astimezone(UTC))
