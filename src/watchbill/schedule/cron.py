"""Cron expressions, and the wall times that they name. cronsim reads the fields and the days."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator
from datetime import date
from functools import lru_cache

from cronsim import CronSim, CronSimError

from watchbill.base.errors import suggest
from watchbill.schedule.instants import DAY, EPOCH, HOUR, MINUTE, Batch
from watchbill.schedule.times import ALL_DAY, MONTH_NAME, ActiveHours

MAX_LENGTH = 1000

_ALIASES = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
# Each field's name, its values, and the longest step that still means what it says.
_FIELDS = (
    ("minute", "0-59", 60),
    ("hour", "0-23", 24),
    ("day of month", "1-31", 31),
    ("month", "1-12 or JAN-DEC", 12),
    ("day of week", "0-7 or SUN-SAT", 7),
)
_RANGE_TO_SUNDAY = re.compile(r"\b(MON|TUE|WED|THU|FRI|SAT|[1-6])-(?:SUN|0)\b")
_WHOLE_NAME = re.compile(rf"\b(?:{MONTH_NAME}|(?:MON|TUES|WEDNES|THURS|FRI|SATUR|SUN)DAY)\b")
_EPOCH_ORDINAL = EPOCH.toordinal()


class Cron:
    """The wall times that a valid expression names within some active hours."""

    def __init__(self, expression: str, hours: ActiveHours) -> None:
        self._fields = CronSim(expression, EPOCH)
        self.times_of_day = _times_of_day(
            frozenset(self._fields.hours), frozenset(self._fields.minutes), hours
        )
        minute, hour, *_ = expression.split()
        # Debian's test for a job that belongs to a time of day, and not to a rhythm.
        self.is_fixed_time = not minute.startswith("*") and not hour.startswith("*")

    def batches(self, start: int, end: int, offset: int = 0) -> Iterator[Batch]:
        """A batch for each day with slots between two instants, while clocks keep `offset`."""
        for day in range((start + offset) // DAY, (end + offset - 1) // DAY + 1):
            if not self._fires_on(date.fromordinal(_EPOCH_ORDINAL + day)):
                continue
            midnight = day * DAY - offset
            first = bisect_left(self.times_of_day, start - midnight)
            stop = bisect_left(self.times_of_day, end - midnight)
            if first < stop:
                yield Batch(midnight, self.times_of_day[first:stop])

    def first_wall_time(self, start: int, end: int) -> int | None:
        """The first match between two wall times, whether or not any clock shows it."""
        batch = next(self.batches(start, end), None)
        return None if batch is None else batch.origin + batch.steps[0]

    def explain(self) -> str:
        fields = self._fields
        every_date = fields.days >= set(range(1, 32))
        every_weekday = fields.weekdays >= set(range(7)) or fields.weekdays >= set(range(1, 8))
        if fields.day_and or not (every_date or every_weekday):
            return fields.explain()
        # "1-31 or Monday" is every day, but cronsim would explain it as "on Monday".
        _, minute, hour, _, month, _ = fields.parts
        return CronSim(f"{minute} {hour} * {month} *", EPOCH).explain()

    @property
    def joins_its_days(self) -> bool:
        """Whether it fires on its dates and also on its weekdays, which few people expect."""
        _, _, _, dates, _, weekdays = self._fields.parts
        return not dates.startswith("*") and not weekdays.startswith("*")

    def _fires_on(self, day: date) -> bool:
        return day.month in self._fields.months and self._fields.match_day(day)


@lru_cache(maxsize=4096)
def load_cron(expression: str, hours: ActiveHours = ALL_DAY) -> Cron:
    return Cron(expression, hours)


@lru_cache(maxsize=1024)
def _times_of_day(
    hours: frozenset[int], minutes: frozenset[int], active: ActiveHours
) -> tuple[int, ...]:
    times = sorted(hour * HOUR + minute * MINUTE for hour in hours for minute in minutes)
    return tuple(time for time in times if time in active)


def parse_cron(value: object) -> str:
    """The stored spelling of an expression that can fire, or ValueError with the remedy."""
    if not isinstance(value, str):
        raise ValueError('This must be text in quotes, such as "0 8 * * 1-5".')
    if len(value) > MAX_LENGTH:
        raise ValueError(f"The expression is longer than {MAX_LENGTH:,} characters. Shorten it.")
    return _checked_spelling(value)


@lru_cache(maxsize=16384)
def _checked_spelling(typed: str) -> str:
    fields = _split(unicodedata.normalize("NFKC", typed).strip())
    # cronsim reads SUN as 0 everywhere, which would turn SAT-SUN backwards.
    fields[-1] = _RANGE_TO_SUNDAY.sub(r"\1-7", fields[-1])
    for position, field in enumerate(fields):
        _check_field(position, field)
    expression = " ".join(fields)
    try:
        next(CronSim(expression, EPOCH))
    except (CronSimError, StopIteration):
        raise ValueError(
            f"{expression!r} can never fire, because none of its months has such a day. "
            "Change the day or the month; L is the last day of any month."
        ) from None
    return expression


def _split(text: str) -> list[str]:
    if text.startswith("@"):
        return _expand_alias(text.lower()).split()
    fields = _WHOLE_NAME.sub(lambda name: name[0][:3], text.upper()).split()
    if len(fields) == len(_FIELDS):
        return fields
    problem = (
        "A cron expression has five fields (minute, hour, day of month, month, day of week), "
        f"and this has {len(fields)}."
    )
    if len(fields) > len(_FIELDS):
        raise ValueError(
            f"{problem} Remove any seconds, year or command, and any space within a field. "
            'For seconds, use every = "30s".'
        )
    raise ValueError(f'{problem} Write all five, as in "0 8 * * 1-5".')


def _expand_alias(alias: str) -> str:
    if alias in _ALIASES:
        return _ALIASES[alias]
    if alias.startswith(("@every", "@reboot")):
        remedy = 'For an interval, use every = "1h". For a single run, use at.'
    else:
        remedy = suggest(alias, _ALIASES)
    raise ValueError(f"{alias[:40]!r} is not a known alias. {remedy}")


@lru_cache(maxsize=1024)
def _check_field(position: int, field: str) -> None:
    name, values, longest_step = _FIELDS[position]
    alone = ["*"] * len(_FIELDS)
    alone[position] = field
    try:
        CronSim(" ".join(alone), EPOCH)
    except CronSimError:
        raise ValueError(
            f"{field[:40]!r} is not a valid {name}. Use {values}, or * for any, "
            "with lists (1,3), rising ranges (1-5) and steps (*/2)."
        ) from None
    if any(int(step) > longest_step for step in re.findall(r"/(\d+)", field)):
        raise ValueError(
            f"The step in {field[:40]!r} is longer than the {name} field, so it never repeats. "
            'For such an interval use every, as in every = "90m".'
        )
