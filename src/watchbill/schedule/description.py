"""Schedules in plain English."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import pairwise

from watchbill.schedule.cron import load_cron
from watchbill.schedule.form import Dst, Schedule
from watchbill.schedule.instants import DAY, END_OF_CALENDAR, to_datetime, to_instant
from watchbill.schedule.zones import stretches

_UNITS = {
    "day": timedelta(days=1),
    "hour": timedelta(hours=1),
    "minute": timedelta(minutes=1),
    "second": timedelta(seconds=1),
    "millisecond": timedelta(milliseconds=1),
}
_WEEKS_OF_MONTH = {
    "1-7": (1, "first"),
    "8-14": (2, "second"),
    "15-21": (3, "third"),
    "22-28": (4, "fourth"),
}


def describe(schedule: Schedule) -> str:
    """Such as "At 08:30 every day (Asia/Shanghai)". Every time is given in the named zone."""
    return _in_words(schedule.resolved())


@lru_cache(maxsize=256)
def _in_words(schedule: Schedule) -> str:
    return f"{', '.join(_clauses(schedule))} ({schedule.timezone})"


def warnings_about(schedule: Schedule, now: datetime) -> list[str]:
    """Where a schedule may not do what its author expects."""
    return [*filter(None, [_either_day_warning(schedule), clock_change_warning(schedule, now)])]


def clock_change_warning(schedule: Schedule, now: datetime) -> str | None:
    """A warning, if a clock change in the next year would skip or double a fixed-time job."""
    schedule = schedule.resolved()
    upsets = list(_upsets(schedule, now))
    if not upsets:
        return None
    return (
        f"The clocks change in {schedule.timezone}: {', and '.join(upsets)}. "
        'To run exactly once on such days, set dst = "once".'
    )


def _either_day_warning(schedule: Schedule) -> str | None:
    """A warning, if a cron expression restricts both of its day fields."""
    if not schedule.cron or not load_cron(schedule.cron).joins_its_days:
        return None
    minute, hour, dates, month, weekdays = schedule.cron.split()
    named = load_cron(f"0 0 * * {weekdays}").explain().partition(" on ")[2] or "day"
    warning = (
        f'"{schedule.cron}" fires on day{"" if dates.isalnum() else "s"}'
        f" {dates.replace('-', ' to ')} of the month and also on every {named}, since cron takes"
        " either day field."
    )
    if dates in _WEEKS_OF_MONTH and re.fullmatch(r"\d|[A-Z]{3}", weekdays):
        number, rank = _WEEKS_OF_MONTH[dates]
        meant = f"{minute} {hour} * {month} {weekdays}#{number}"
        warning += f' It does not mean "{rank} {named}". For that, write "{meant}".'
    return warning


def _clauses(schedule: Schedule) -> Iterator[str]:
    def local(moment: datetime) -> str:
        return f"{moment.astimezone(schedule.zone):%Y-%m-%d %H:%M:%S}".removesuffix(":00")

    if schedule.cron:
        yield load_cron(schedule.cron).explain()
    if schedule.at:
        yield f"Once at {local(schedule.at)}"
    if schedule.every:
        parts = _in_units(schedule.every)
        yield f"Every {parts[0].removeprefix('1 ') if len(parts) == 1 else ' '.join(parts)}"
    if schedule.anchor:
        yield f"counted from {local(schedule.anchor)}"
    if schedule.active_hours:
        yield f"between {schedule.active_hours.replace('-', ' and ')}"
    if schedule.starts:
        yield f"starting {local(schedule.starts)}"
    if schedule.ends:
        yield f"until {local(schedule.ends)}"
    if schedule.jitter:
        yield f"delayed by up to {' '.join(_in_units(schedule.jitter))}"


def _in_units(duration: timedelta) -> list[str]:
    parts = []
    for name, unit in _UNITS.items():
        count, duration = divmod(duration, unit)
        if count:
            parts.append(f"{count} {name}{'' if count == 1 else 's'}")
    return parts


def _upsets(schedule: Schedule, now: datetime) -> Iterator[str]:
    if not schedule.cron or schedule.dst is not Dst.LITERAL:
        return
    cron = load_cron(schedule.cron, schedule.hours)
    if not cron.is_fixed_time:
        return
    start = to_instant(max(now, schedule.starts or now))
    end = to_instant(schedule.ends) + 1 if schedule.ends else END_OF_CALENDAR
    end = min(end, to_instant(now) + 366 * DAY)
    # The look back finds a repeated period that has already begun.
    for before, after in pairwise(stretches(schedule.zone, start - DAY, end)):
        old_wall = after.start + before.offset
        new_wall = after.start + after.offset
        if new_wall > old_wall and after.start >= start:
            wall = cron.first_wall_time(old_wall, new_wall)
            effect = "does not exist, so that run is skipped"
        else:
            repeated_from = max(new_wall, start + after.offset)
            wall = cron.first_wall_time(repeated_from, min(old_wall, end + after.offset))
            effect = "occurs twice, so the job runs twice"
        if wall is not None:
            yield f"{to_datetime(wall):%H:%M on %Y-%m-%d} {effect}"
