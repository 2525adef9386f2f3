"""A schedule as one line of text: words such as "weekdays at 8:30", or a bare cron expression.

Each clause is taken out of the line as it is understood, and a line with anything left over is
refused, so no word is ever ignored. Libraries for this guess instead. What a line leaves open is
either refused, or filled in and reported.
"""

import re
import unicodedata
from dataclasses import dataclass, field

from watchbill.base.durations import format_duration, parse_duration
from watchbill.schedule import day_words
from watchbill.schedule.cron import MAX_LENGTH
from watchbill.schedule.day_words import DAY
from watchbill.schedule.instants import HOUR, MINUTE, SECOND
from watchbill.schedule.times import CLOCK, MONTH_NAME, ActiveHours, hour_and_minute

DEFAULT_HOUR = 9

_EXAMPLES = (
    'Write it like "daily", "weekdays at 8:30", "every 15m", "first Monday of the month at 10:00",'
    ' "once on 1 Mar 2027 at 9:00" or "0 8 * * 1-5". A zone such as Europe/Berlin may follow.'
)
_AMBIGUOUS = {
    r"\bbi-?(week|month|annual)\w*": "could mean twice in that time, or every second one. Name"
    ' the days, or write "every 2 weeks"',
    r"\b(twice|thrice|\w+ times)\b": 'does not say when. Write "daily at 9:00 and 17:00"',
    r"\bevery (?!1 )(\d+(nd|rd|th)?|other|second|third|fourth) months?\b": "does not say which"
    ' comes first. Name the months, as in "0 9 1 JAN,JUL *"',
    r"\bevery (other \w+|second (\w*day\b(?!.* month)|week\b))": "does not say which comes"
    " first. Use a [schedule] table with every and anchor",
    r"\b(today|tonight|tomorrow|next \w+|in \d+ ?[a-z]+)\b": "depends on when the file is applied."
    ' Give the date, as in "once on 1 Mar 2027 at 9:00"',
    r"\b([ecmp][sd]?t|[ibj]st|ces?t|(utc|gmt) ?[-+]\d+)\b": "is not one place's time all year."
    " Name a zone, such as America/New_York",
}
_NIGHT = (*range(19, 24), *range(6))
_PARTS_OF_DAY = {
    "morning": (DEFAULT_HOUR, range(12)),
    "afternoon": (15, range(12, 19)),
    "evening": (18, range(16, 24)),
    "night": (3, _NIGHT),
    "night of a day": (23, _NIGHT),
}
"""The default hour of each, and the hours that it has."""

_AND = r"(?: ?, ?(?:and )?| and | ?& ?)"
_UNIT = r"\d+(?:\.\d+)? ?(?:(?:week|day|hour|hr|minute|min|second|sec)s?|ms|[wdhms])"
_DATE = rf"\d+[-/.]\d+[-/.]\d+|(?:{DAY},? )?(?:\w+ (?:of )?{MONTH_NAME}|{MONTH_NAME} \w+),? \d{{4}}"
_SOME_DAYS = re.compile(rf"\b(?:{DAY}|week(?:days?|ends?))\b", re.IGNORECASE)
_NAMED_INTERVALS = {"second": "1s", "minute": "1m", "half hour": "30m", "quarter hour": "15m"}


@dataclass(frozen=True)
class Understood:
    keys: dict[str, str]
    """Those of the `[schedule]` table that means the same."""
    assumptions: tuple[str, ...] = ()


def understand(typed: str) -> Understood:
    """Raises ValueError with the remedy."""
    if len(typed) > MAX_LENGTH:
        raise ValueError(f"This is longer than {MAX_LENGTH:,} characters. Shorten it.")
    line = _Line(" ".join(unicodedata.normalize("NFKC", typed).split()).rstrip("."))
    if zone := line.take(r"^(?:cron_)?tz ?= ?[\"']?([^\s\"']+)[\"']?") or line.take(
        rf"(?:\bin |\()?\b(?!{DAY}/)([a-z]{{2,}}/[a-z][\w/+-]+|utc|gmt)\)?(?: time)?$"
    ):
        line.keys["timezone"] = zone[1]
    if re.match(r"@(?!every )|[\d*][\d*,/-]* [\d*][\d*,/-]*( |$)", line.rest):
        return Understood(line.keys | {"cron": line.rest})
    for pattern, problem in _AMBIGUOUS.items():
        if found := line.take(pattern):
            raise ValueError(f"{found[0]!r} is ambiguous: it {problem}.")
    if date := line.take(rf"(?:\bonce )?(?:\b(?:on|at) )?\b({_DATE})(t\d\S+)?"):
        _once(line, date)
    else:
        _recurring(line)
    return Understood(line.keys, tuple(line.assumptions))


@dataclass
class _Line:
    rest: str
    keys: dict[str, str] = field(default_factory=dict)
    assumptions: list[str] = field(default_factory=list)

    def take(self, pattern: str) -> re.Match[str] | None:
        if found := re.search(pattern, self.rest, re.IGNORECASE):
            before, after = self.rest[: found.start()], self.rest[found.end() :]
            self.rest = f"{before.strip(' ,')} {after.strip(' ,')}".strip()
        return found

    def not_understood(self) -> ValueError:
        problem = f"{self.rest[:60]!r} was not understood." if self.rest else "It names no days."
        return ValueError(f"{problem} {_EXAMPLES}")


def _once(line: _Line, date: re.Match[str]) -> None:
    times = [] if date[2] else _times(line, None)
    line.take(r"^once$")
    if line.rest or len(times) > 1:
        raise ValueError(f"A date gives one run, at one time. {_EXAMPLES}")
    line.keys["at"] = date[1] + (date[2] or " {:02}:{:02}".format(*times[0]))


def _recurring(line: _Line) -> None:
    line.take(r"^(?:runs? )?(?:once (?=an? |per |every |daily|weekly|monthly))?")
    if hours := line.take(rf"\b(?:between|from) ({CLOCK}) ?(?:and|to|until|-|–) ?({CLOCK})"):
        line.keys["active_hours"] = "-".join(_range_of_hours(hours[1], hours[2]))
    if hourly := line.take(r"\b(?:hourly|(?:every|each|an|per) hour)\b(?: at :(\d\d)\b)?"):
        line.keys["cron"] = f"{int(hourly[1] or 0)} * {_days(line, otherwise='daily')}"
    elif interval := _interval(line):
        line.keys |= _every(line, interval)
    else:
        part = line.take(
            r"(?:\bin the |\bat |\b|(?<=week))(morning|afternoon|evening|night)(s|ly)?\b"
        )
        if part:
            line.rest = re.sub(r"(?i)\bweek$|\bweek(?= at)", "weekdays", line.rest)
        times = _times_on_days(line, part)
        if part:
            line.take(r"^(every|each)$")
        elif not line.rest and not line.assumptions:
            raise ValueError(f'A time alone is ambiguous: add "daily", or a date. {_EXAMPLES}')
        line.keys["cron"] = f"{_cron_times(times)} {_days(line, 'daily' if part else '')}"


def _times_on_days(line: _Line, part: re.Match[str] | None) -> list[tuple[int, int]]:
    """Friday night begins on Friday, so its small hours are Saturday's."""
    name, on_some_days = part and part[1].lower(), _SOME_DAYS.search(line.rest)
    if on_some_days and part and name == "night" and not part[0].lower().endswith("ly"):
        times = _times(line, "night of a day")
        if min(times) < (12, 0):
            raise ValueError(
                "The small hours of a day's night are ambiguous: they fall on the next day. Name"
                ' the day that they fall on, as in "Saturday at 1:00".'
            )
        return times
    if on_some_days and "midnight" in line.rest.lower():
        line.assumptions.append('Midnight is the start of the day. For its end, write "23:59".')
    return _times(line, name)


def _interval(line: _Line) -> str | None:
    if found := line.take(rf"@?\b(?:every|each) ((?:{_UNIT} ?)+)\b"):
        return found[1].strip()
    if found := line.take(rf"\b(?:every|each) ({'|'.join(_NAMED_INTERVALS)})(?=$| on )"):
        return _NAMED_INTERVALS[found[1].lower()]
    if re.fullmatch(rf"(?:{_UNIT} ?)+", line.rest, re.IGNORECASE):
        raise ValueError(f'{line.rest!r} is ambiguous. To repeat it, write "every {line.rest}".')
    return None


def _every(line: _Line, typed: str) -> dict[str, str]:
    """On some days only, an interval has to be one that cron can count."""
    interval = parse_duration(typed)
    seconds, window = interval.total_seconds(), line.keys.get("active_hours")
    from_opening = window and seconds and not seconds % 3600 and seconds < 86400
    if not (line.rest or from_opening):
        return {"every": format_duration(interval)}
    if re.search(CLOCK, line.rest, re.IGNORECASE):
        raise ValueError(
            "An interval with a time of day does not say which day comes first. Name the days, or"
            " use a [schedule] table with every and anchor."
        )
    days = _days(line, "daily")
    if from_opening:
        hours = ActiveHours.parse(window)
        walls = range(hours.opens, hours.opens + hours.length, int(seconds) * SECOND)
        times = [(wall // HOUR % 24, wall % HOUR // MINUTE) for wall in walls]
        return {"cron": f"{_cron_times(times)} {days}"}
    for unit, whole, fields in ((60, 3600, "*/{} *"), (3600, 86400, "0 */{}")):
        if seconds < whole and not seconds % unit and not whole % seconds:
            return {"cron": f"{fields.format(int(seconds // unit))} {days}"}
    raise ValueError(
        "On certain days only, an interval must divide an hour or a day, as 15m and 6h do."
        " Change it, or leave the days out."
    )


def _days(line: _Line, otherwise: str) -> str:
    days = day_words.read(line.rest or otherwise)
    if days is None:
        raise line.not_understood()
    line.assumptions += days.assumptions
    return days.fields


def _times(line: _Line, part_of_day: str | None) -> list[tuple[int, int]]:
    default, hours = _PARTS_OF_DAY[part_of_day] if part_of_day else (DEFAULT_HOUR, None)
    several = rf"({CLOCK}(?:{_AND}{CLOCK})*)"
    plainly_a_time = r"(?=\d\d?(?::| ?[ap]\.?m)|noon|midnight)"
    found = line.take(rf"(?:\bat |@ ?){several}") or line.take(rf"\b{plainly_a_time}{several}")
    if found is None:
        line.assumptions.append(
            f'No time of day was given, so it is {default:02}:00. For another, add "at 17:30".'
        )
        return [(default, 0)]
    listed = re.findall(CLOCK, found[1], re.IGNORECASE)
    _require_one_clock(*listed)
    return [hour_and_minute(each, hours) for each in listed]


def _require_one_clock(*times: str) -> None:
    if len({bool(re.search(r"(?i)m\.?$", each)) for each in times if each[0].isdigit()}) > 1:
        listed = " and ".join(times)
        raise ValueError(f"{listed!r} is ambiguous. Give every time its am or pm, or none.")


def _range_of_hours(opens: str, closes: str) -> list[str]:
    """A closing time with a colon, or past 12, shows that both are of the 24-hour clock."""
    _require_one_clock(opens, closes)
    if re.fullmatch(r"[\d:]+", opens + closes) and (":" in closes or int(closes) > 12):
        return [opens, closes]
    return ["{:02}:{:02}".format(*hour_and_minute(each)) for each in (opens, closes)]


def _cron_times(times: list[tuple[int, int]]) -> str:
    hours, minutes = (sorted(set(each)) for each in zip(*times, strict=True))
    if len(hours) * len(minutes) != len(set(times)):
        raise ValueError("These times must share their minutes. Change them, or write two jobs.")
    return " ".join(",".join(map(str, each)) for each in (minutes, hours))
