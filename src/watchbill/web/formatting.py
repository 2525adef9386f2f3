"""Times, amounts and states as people read them. Times are in this machine's zone."""

import re
from datetime import datetime, timedelta

_TONES = {
    "good": "succeeded achieved approved accepted active verified completed supported promoted"
    " resolved passed done allowed",
    "bad": "failed timed_out not-achieved open dead blocked refused unsupported conflicted denied",
    "wary": "unknown partial pending awaiting_instruction recovering retry_wait interrupted"
    " partly-supported unverified-draft",
    "busy": "running claimed queued executing finishing attempting waiting shadow canary",
}
_TONE_OF = {state: tone for tone, states in _TONES.items() for state in states.split()}
_UNITS = (("d", 86_400), ("h", 3600), ("min", 60))


def tone(state: str) -> str:
    return _TONE_OF.get(str(state), "quiet")


def unmarked(fragment: str) -> str:
    """A piece that was cut out of Markdown, and so cannot be parsed, without its plainest marks."""
    return re.sub(r"\*\*|`+|(?<!\S)#+ |\|[-:| ]{3,}", "", fragment)


def clock_time(moment: datetime, now: datetime) -> str:
    """With as much of the date as it takes to tell which day is meant."""
    local, today = moment.astimezone(), now.astimezone()
    days = (local.date() - today.date()).days
    if -1 <= days <= 1:
        return f"{('Yesterday', 'Today', 'Tomorrow')[days + 1]} {local:%H:%M}"
    year = "" if local.year == today.year else f" {local.year}"
    return f"{local:%a} {local.day} {local:%b}{year} {local:%H:%M}"


def relative(moment: datetime, now: datetime) -> str:
    seconds = abs((moment - now).total_seconds())
    for unit, size in _UNITS:
        if seconds >= size * (2 if unit == "d" else 1):
            span = f"{round(seconds / size)} {unit}"
            return f"in {span}" if moment > now else f"{span} ago"
    return "in under a minute" if moment > now else "just now"


def duration(length: timedelta) -> str:
    seconds = length.total_seconds()
    if seconds < 60:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def dollars(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    places = 2 + (0 < cost < 0.1) + (0 < cost < 0.001)
    return f"${cost:,.{places}f}"


def number(amount: int | None) -> str:
    return "unknown" if amount is None else f"{amount:,}"


def clock_date(moment: datetime) -> str:
    local = moment.astimezone()
    return f"{local.day} {local:%B}"


def seconds(amount: float) -> str:
    """A limit or a running time, with no more units than it needs."""
    return (
        duration(timedelta(seconds=round(amount)))
        .replace(".0 s", " s")
        .removesuffix(" 0 s")
        .removesuffix(" 0 min")
    )


def requester(subject: str) -> str:
    """Who filed a proposal, or did what the audit records."""
    kind, _, name = subject.partition(":")
    known = {"owner": "you", "agent": "an agent", "learning": "your feedback"}
    return known.get(kind) or (name if name and kind != "system" else "Watchbill")
