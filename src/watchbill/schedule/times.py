"""Dates, times and hours of the day as people write them. Errors are ValueErrors with a remedy."""

import re
import unicodedata
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from typing import Self
from zoneinfo import ZoneInfo

from watchbill.schedule.instants import DAY, END_OF_CALENDAR, HOUR, MINUTE, YEARS, to_instant

_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
MONTH_NAME = (
    r"(?:JAN(?:UARY)?|FEB(?:RUARY)?|MAR(?:CH)?|APR(?:IL)?|MAY|JUNE?|JULY?|AUG(?:UST)?"
    r"|SEP(?:T|TEMBER)?|OCT(?:OBER)?|NOV(?:EMBER)?|DEC(?:EMBER)?)\.?"
)
CLOCK = r"(?:NOON|MIDNIGHT|\d\d?(?::\d\d){0,2}(?: ?[AP]\.?M\b\.?)?)(?![\w:]|\.\d)"

_HOW = 'Write the year first, as in "2027-03-01 08:00", or name the month: "1 Mar 2027 08:00".'
_DAY_OF_MONTH = r"(?P<day>\d\d?)(?:ST|ND|RD|TH|\.)?"
_WEEKDAY = r"(?:(?P<weekday>MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? )?"
_YEAR_AND_TIME = r",?[ /-](?P<year>\d{4})(?:,? (?:AT )?(?P<time>.+))?"
_NAMED_MONTH = (
    re.compile(rf"{_WEEKDAY}{_DAY_OF_MONTH}[ /-](?:OF )?(?P<month>{MONTH_NAME}){_YEAR_AND_TIME}"),
    re.compile(rf"{_WEEKDAY}(?P<month>{MONTH_NAME})[ /-]{_DAY_OF_MONTH}{_YEAR_AND_TIME}"),
)
_IN_CHINESE = re.compile(r"(\d{4}) ?年 ?(\d\d?) ?月 ?(\d\d?) ?日 ?")
_TWELVE_HOUR = re.compile(r"(?<= )\d\d?(?::\d\d){0,2} ?[AP]\.?M\.?|NOON")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[T ] *(\d\d?)\b(.*))?")
_YEAR_LAST = re.compile(r"\d\d?[-/.]\d\d?[-/.]\d\d")
_SHORT_FRACTION = re.compile(r"T\d\d(:?\d\d)?[.,]")  # Python reads 08.30 as 08:00:00.30.
_HOURS = re.compile(r"(\d\d?)(?::([0-5]\d))? *(?:-|–|—|~|TO) *(\d\d?)(?::([0-5]\d))?")


def parse_time(value: object, zone: ZoneInfo | None, *, end_of_day: bool = False) -> datetime:
    """A time in UTC, or a naive one if it has no offset and there is no `zone` to read it in.

    A bare date is the start of that day or, under `end_of_day`, its last second.
    """
    written = _read_iso(value) if isinstance(value, str) else value
    if not isinstance(written, date):
        raise ValueError(f"This must be a date with a time. {_HOW}")
    if isinstance(written, datetime):
        moment = written
    else:
        moment = datetime.combine(written, time(23, 59, 59) if end_of_day else time())
    if moment.tzinfo is None and zone is not None:
        moment = _place_in_zone(moment, zone)
    instant = to_instant(moment.replace(tzinfo=moment.tzinfo or UTC))
    if not 0 <= instant < END_OF_CALENDAR:
        raise ValueError(
            f"{moment.date()} is outside the calendar. "
            f"Use a time in the years {YEARS[0]} to {YEARS[-1]} (UTC), or leave it out."
        )
    return moment.astimezone(UTC) if moment.tzinfo else moment


def _read_iso(typed: str) -> date:
    text = re.sub(r" ?(UTC|GMT)$", "Z", _tidy(typed))
    text = _TWELVE_HOUR.sub(_in_24_hours, _with_month_as_number(text))
    if _YEAR_LAST.match(text):
        raise ValueError(f"{text[:40]!r} is ambiguous: day or month may come first. {_HOW}")
    if parts := _YEAR_FIRST.fullmatch(text):
        year, month, day, hour, rest = parts.groups()
        text = f"{year}-{month:0>2}-{day:0>2}"
        if hour:
            text += f"T{hour:0>2}{rest.replace(' ', '')}"
    if _SHORT_FRACTION.search(text):
        raise ValueError(f"{typed.strip()[:40]!r} needs colons in its time of day. {_HOW}")
    with suppress(ValueError):
        return date.fromisoformat(text)
    # Without a T, Python would read the offset in 2027-03-01+02:00 as a time of day.
    if "T" in text:
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    raise ValueError(f"{typed.strip()[:40]!r} is not a valid date and time. {_HOW}")


def _with_month_as_number(text: str) -> str:
    found = _NAMED_MONTH[0].fullmatch(text) or _NAMED_MONTH[1].fullmatch(text)
    if found is None:
        return _IN_CHINESE.sub(r"\1-\2-\3 ", text).strip()
    try:
        day = date(int(found["year"]), _MONTHS.index(found["month"][:3]) + 1, int(found["day"]))
    except ValueError:
        return text
    if found["weekday"] not in (None, day.ctime()[:3].upper()):
        raise ValueError(f"{day} is a {day:%A}. Correct the date, or the day of the week.")
    return f"{day} {found['time'] or ''}".strip()


def _in_24_hours(clock: re.Match[str]) -> str:
    seconds = re.search(r":\d\d(:\d\d)", clock[0])
    return "{:02}:{:02}".format(*hour_and_minute(clock[0])) + (seconds[1] if seconds else "")


def hour_and_minute(typed: str, among: Container[int] | None = None) -> tuple[int, int]:
    """Read a `CLOCK`. With a colon it is of the 24-hour clock, unless it must be `among` hours."""
    text = _tidy(typed).replace("NOON", "12PM").replace("MIDNIGHT", "12AM")
    digits = re.findall(r"\d+", text)
    hour, minute = int(digits[0]), int(digits[1]) if digits[1:] else 0
    half = re.search(r"[AP]", text)
    if minute > 59 or hour > 23 or (half and not 1 <= hour <= 12):
        raise ValueError(f"{typed!r} is not a time of day. Write it like 8:30, 20:30 or 8:30pm.")
    if half:
        return hour % 12 + (12 if half[0] == "P" else 0), minute
    if hour > 12 or text.startswith("0") or (among is None and digits[1:]):
        return hour, minute
    readings = (hour % 12, hour % 12 + 12)
    if among is not None and (fitting := [each for each in readings if each in among]):
        return fitting[0], minute
    either = " or ".join(f"{each:02}:{minute:02}" for each in readings)
    raise ValueError(f"{typed!r} is ambiguous as a time of day. Write {either}.")


def _place_in_zone(naive: datetime, zone: ZoneInfo) -> datetime:
    earlier = naive.replace(tzinfo=zone, fold=0)
    later = naive.replace(tzinfo=zone, fold=1)
    if to_instant(earlier) > to_instant(later):
        raise ValueError(
            f"{naive} does not exist in {zone.key}, because the clocks go forward then. "
            "Choose a time before or after the change."
        )
    if to_instant(earlier) < to_instant(later):
        raise ValueError(
            f"{naive} occurs twice in {zone.key}, because the clocks go back then. "
            f'Write "{earlier.isoformat()}" for the first or "{later.isoformat()}" for the second.'
        )
    return earlier


def _tidy(typed: str) -> str:
    """Upper case, single spaces, and ASCII for full-width digits and punctuation."""
    return " ".join(unicodedata.normalize("NFKC", typed).upper().split())


@dataclass(frozen=True)
class ActiveHours:
    """The part of each local day from `opens` up to, but not including, `closes`."""

    opens: int
    closes: int

    @classmethod
    def parse(cls, value: object) -> Self:
        how = 'Write two times of the 24-hour clock, such as "08:00-18:00" or "22:00-06:00".'
        parts = _HOURS.fullmatch(_tidy(str(value)))
        if not parts:
            raise ValueError(f"{str(value)[:40]!r} is not a range of hours. {how}")
        opens = int(parts[1]) * HOUR + int(parts[2] or 0) * MINUTE
        closes = int(parts[3]) * HOUR + int(parts[4] or 0) * MINUTE
        if opens >= DAY or closes > DAY:
            raise ValueError(f"{parts[0]!r} goes past the end of the day. {how}")
        if HOUR <= closes < opens < 13 * HOUR and len(parts[3]) == 1:
            either = (cls(opens, closes + 12 * HOUR), cls(opens, closes))
            raise ValueError(f"{parts[0]!r} is ambiguous. Write {either[0]} or {either[1]}.")
        if opens == closes:
            raise ValueError("The range begins where it ends. To allow all hours, leave it out.")
        return cls(opens, closes or DAY)

    @property
    def length(self) -> int:
        return (self.closes - self.opens) % DAY or DAY

    def last_opening(self, wall: int) -> int:
        return wall - (wall - self.opens) % DAY

    def includes(self, local: datetime) -> bool:
        return local.hour * HOUR + local.minute * MINUTE in self

    def __contains__(self, wall: int) -> bool:
        return wall - self.last_opening(wall) < self.length

    def __str__(self) -> str:
        return f"{_clock_face(self.opens)}-{_clock_face(self.closes)}"


ALL_DAY = ActiveHours(0, DAY)


def _clock_face(time_of_day: int) -> str:
    return f"{time_of_day // HOUR:02}:{time_of_day % HOUR // MINUTE:02}"
