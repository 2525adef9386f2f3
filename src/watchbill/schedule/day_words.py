"""Days in words, such as "weekdays" or "first Monday of the month", as cron's last three fields."""

import re
from typing import NamedTuple

_WEEK = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")
DAY = r"(?:mon|tue|tues|wed|wednes|thu|thur|thurs|fri|sat|satur|sun)(?:days?|s)?"
_SPAN = rf"{DAY}(?: - {DAY})?"
_RANKS = {"first": "1", "second": "2", "third": "3", "fourth": "4", "fifth": "5", "last": "L"}
_RANK = rf"(?:{'|'.join(_RANKS)}|\d\d?(?:st|nd|rd|th)?)"
_FILLER = r"\b(?:every|each|on|the|of|a|per|and|from)\b|[,&/]"
_SYNONYMS = {
    r"\b(?:week|work|working|business) ?days?\b": "weekday",
    r"\bweekends?\b": "sat sun",
    r"\b(?:daily|everyday)\b": "day",
    r"\bannually\b": "year",
    r"\b(week|month|quarter|year)ly\b": r"\1",
    r"\b(?:to|through|thru)\b|[-–]": " - ",
}
_UNSAID = {
    "week": ("* * 1", 'No day was given, so it is Monday. For another, add "on Friday".'),
    "month": ("1 * *", 'No day was given, so it is the 1st. For another, add "on the 15th".'),
    "quarter": ("1 1,4,7,10 *", "No day was given, so it is the first of each quarter."),
    "year": ("1 1 *", "No day was given, so it is 1 January."),
}


class Days(NamedTuple):
    fields: str
    assumptions: tuple[str, ...] = ()


def read(typed: str) -> Days | None:
    """None unless every word is understood."""
    text = typed.lower()
    for pattern, word in _SYNONYMS.items():
        text = re.sub(pattern, word, text)
    if re.search(r"(?<!day )\b(?!1 )\d+ (days? )?(a |per )?month", text):  # A count, and no date.
        return None
    words = " ".join(re.sub(_FILLER, " ", text).split())
    if words == "day":
        return Days("* * *")
    if words in _UNSAID:
        fields, assumption = _UNSAID[words]
        return Days(fields, (assumption,))
    weekly = re.sub(r"^(week|day) | week$", "", words).replace("weekday", "mon - fri")
    if re.fullmatch(rf"{_SPAN}( {_SPAN})*", weekly):
        return Days(f"* * {_weekdays(weekly)}")
    monthly = re.sub(r"^month | month$", "", words)
    # "Every 3rd day" and "every 2nd Monday" are intervals, unless the month is named.
    return (
        _in_month(monthly)
        if monthly != words or re.match(r"(on )?the |(on |every )?(first|last) ", text)
        else None
    )


def _weekdays(words: str) -> str:
    chosen: set[int] = set()
    for span in re.findall(_SPAN + r"\b", words):
        ends = [_WEEK.index(name[:3].upper()) for name in span.split(" - ")]
        chosen.update((ends[0] + step) % 7 for step in range((ends[-1] - ends[0]) % 7 + 1))
    days = sorted(chosen)
    if len(days) > 2 and days[-1] - days[0] == len(days) - 1:
        return f"{days[0] + 1}-{days[-1] + 1}"
    return ",".join(str(day + 1) for day in days)


def _in_month(words: str) -> Days | None:
    if words == "last weekday":
        return Days("LW * *")
    found = re.fullmatch(rf"(?:day )?({_RANK}(?: {_RANK})*)(?: days?| ({DAY}))?", words)
    if found is None:
        return None
    ranks = [_RANKS.get(each) or str(int(each.rstrip("stndrh"))) for each in found[1].split()]
    if found[2]:
        day = _weekdays(found[2])
        return Days(f"* * {','.join(f'{day}L' if n == 'L' else f'{day}#{n}' for n in ranks)}")
    late = [rank for rank in ranks if rank in ("29", "30", "31")]
    skipped = (
        f'A month with no day {n} is skipped. "Last day of the month" never is.' for n in late
    )
    return Days(f"{','.join(ranks)} * *", tuple(skipped))
