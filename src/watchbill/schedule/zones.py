"""Time zones: finding one by name, and finding where its clocks change."""

import time
from bisect import bisect_left
from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from watchbill.base.errors import BadInput
from watchbill.schedule.instants import DAY, MICROSECOND, SECOND, to_datetime

_BLOCK = 32 * DAY


def parse_zone(value: object) -> str:
    """A zone's name as IANA spells it, or ValueError with the remedy."""
    typed = str(value).strip()[:60]
    folded = typed.lower().replace(" ", "_")
    if name := _names().get(folded):
        return name
    raise ValueError(f"{typed!r} is not a known time zone. {_suggest_zone(folded)}")


@cache
def _names() -> dict[str, str]:
    # zoneinfo.available_timezones() opens every zone's file, and lists "localtime" on some systems.
    names = files("tzdata").joinpath("zones").read_text(encoding="utf-8").split()
    return {name.lower(): name for name in names}


def _suggest_zone(folded: str) -> str:
    # An offset resembles names such as Etc/GMT+8, whose sign is the opposite of what people mean.
    places = {key: name for key, name in _names().items() if "/" in key and "gmt" not in key}
    cities = {key.rpartition("/")[2]: name for key, name in places.items()}
    for typed, known in ((folded.rpartition("/")[2], cities), (folded, places)):
        if nearest := get_close_matches(typed, known, n=1, cutoff=0.8):
            return f"Did you mean {known[nearest[0]]!r}?"
    return 'Use an IANA name, such as "Europe/Berlin", "Asia/Shanghai" or "UTC".'


@cache
def load_zone(name: str) -> ZoneInfo:
    """ZoneInfo itself keeps only a few zones loaded, and a daemon may use hundreds."""
    return ZoneInfo(name)


def machine_zone() -> str:
    from tzlocal import get_localzone_name

    try:
        name = get_localzone_name()
        # Containers often name no zone, and keep UTC.
        if not name and time.timezone == time.altzone == 0:
            return "UTC"
        return parse_zone(name)
    except (ValueError, ZoneInfoNotFoundError) as error:
        raise BadInput(
            "unknown-machine-zone",
            "This machine's time zone has no IANA name that can be found.",
            'Name the zone, as in timezone = "Europe/Berlin", or set the TZ environment variable.',
        ) from error


class Stretch(NamedTuple):
    """Instants during which a zone's clocks do not change. The next may have the same offset."""

    start: int
    end: int
    offset: int


def stretches(zone: ZoneInfo, start: int, end: int) -> Iterator[Stretch]:
    """The instants from `start` to `end`, in order, cut at every clock change."""
    for block in range(start // _BLOCK, end // _BLOCK + 1):
        for stretch in _stretches_in_block(zone, block):
            if stretch.end > start and stretch.start < end:
                yield Stretch(max(stretch.start, start), min(stretch.end, end), stretch.offset)


@lru_cache(maxsize=8192)
def _stretches_in_block(zone: ZoneInfo, block: int) -> tuple[Stretch, ...]:
    # zoneinfo does not list its changes, so look once a day. No zone changes twice in one.
    start = block * _BLOCK
    end = start + _BLOCK
    offset = _offset_at(zone, start)
    found = []
    for day_end in range(start + DAY, end + 1, DAY):
        if _offset_at(zone, day_end) != offset:
            change = _change_in_day_before(zone, day_end)
            found.append(Stretch(start, change, offset))
            start, offset = change, _offset_at(zone, change)
    if start < end:
        found.append(Stretch(start, end, offset))
    return tuple(found)


def _change_in_day_before(zone: ZoneInfo, day_end: int) -> int:
    seconds = range(day_end - DAY, day_end + 1, SECOND)
    new_offset = _offset_at(zone, day_end)
    index = bisect_left(seconds, True, key=lambda second: _offset_at(zone, second) == new_offset)
    return seconds[index]


def _offset_at(zone: ZoneInfo, instant: int) -> int:
    offset = to_datetime(instant).astimezone(zone).utcoffset()
    assert offset is not None
    return offset // MICROSECOND
