"""Lengths of time as people write them: `90s`, `1h30m`, `2 days`."""

import re
from datetime import timedelta
from functools import lru_cache
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator

LONGEST = timedelta(days=3660)

_UNITS = {
    ("w", "week", "weeks"): timedelta(weeks=1),
    ("d", "day", "days"): timedelta(days=1),
    ("h", "hr", "hrs", "hour", "hours"): timedelta(hours=1),
    ("m", "min", "mins", "minute", "minutes"): timedelta(minutes=1),
    ("s", "sec", "secs", "second", "seconds"): timedelta(seconds=1),
    ("ms",): timedelta(milliseconds=1),
}
_UNIT_BY_NAME = {name: unit for names, unit in _UNITS.items() for name in names}
_PART = re.compile(r"(\d{1,12}(?:\.\d{1,6})?) *([a-z]+) *")
_HOW = 'Write a number and a unit (ms, s, m, h, d or w), such as "90s" or "1h30m".'


class AmbiguousUnit(ValueError):
    pass


def parse_duration(value: object) -> timedelta:
    """Read a positive duration of whole milliseconds, or raise ValueError with the remedy."""
    return _bounded(value.total_seconds()) if isinstance(value, timedelta) else _parse(str(value))


def _bounded(seconds: float) -> timedelta:
    if not 0.001 <= seconds <= LONGEST.total_seconds():
        raise ValueError("A duration must be between 1 ms and 10 years.")
    return timedelta(milliseconds=round(seconds * 1000))


@lru_cache(maxsize=128)  # Every stored definition has several, and nearly all are the same few.
def _parse(typed: str) -> timedelta:
    if re.fullmatch(r"[\d. ]+M *", typed):
        raise AmbiguousUnit(
            f"{typed[:40]!r} could mean minutes or months. Write min, or d for days."
        )
    text = typed.strip().lower()
    parts = _PART.findall(text)
    if not parts or _PART.sub("", text) or any(unit not in _UNIT_BY_NAME for _, unit in parts):
        raise ValueError(f"{typed[:40]!r} is not a duration. {_HOW}")
    return _bounded(sum(float(n) * _UNIT_BY_NAME[unit].total_seconds() for n, unit in parts))


def format_duration(duration: timedelta) -> str:
    """The one spelling that is stored and shown, such as `1h30m`."""
    text = ""
    for name in ("d", "h", "m", "s", "ms"):
        count, duration = divmod(duration, _UNIT_BY_NAME[name])
        if count:
            text += f"{count}{name}"
    return text or "0s"


Duration = Annotated[
    timedelta,
    PlainValidator(parse_duration, json_schema_input_type=str),
    PlainSerializer(format_duration, when_used="json"),
]
