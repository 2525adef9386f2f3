"""`watchbill next`: trying a schedule before it goes into an automation."""

from collections.abc import Callable
from typing import Annotated, TypeVar

import typer

from watchbill.base.clock import Clock
from watchbill.base.errors import BadInput
from watchbill.cli.output import Json, note, print_json, say

MAX_COUNT = 10_000

T = TypeVar("T")

commands = typer.Typer()


@commands.command("next")
def next_times(
    when: Annotated[
        str, typer.Argument(metavar="SCHEDULE", help='Such as "weekdays at 8:30" or "0 8 * * 1-5".')
    ],
    tz: Annotated[
        str | None, typer.Option(metavar="ZONE", help="An IANA zone. The default is the machine's.")
    ] = None,
    after: Annotated[
        str | None,
        typer.Option("--from", metavar="TIME", help="List times after this one, instead of now."),
    ] = None,
    count: Annotated[int, typer.Option(metavar="N", help="How many times to list.")] = 5,
    dst: Annotated[
        str, typer.Option(metavar="literal|once", help="The rule for days when the clocks change.")
    ] = "once",
    as_json: Json = False,
) -> None:
    """Say what a schedule means, and when it fires next."""
    from watchbill.base.userfiles import Source
    from watchbill.schedule import Dst, Schedule, Timetable, describe, warnings_about
    from watchbill.schedule.cron import parse_cron
    from watchbill.schedule.phrases import understand
    from watchbill.schedule.times import parse_time
    from watchbill.schedule.zones import parse_zone

    if not 1 <= count <= MAX_COUNT:
        remedy = f"Use a number from 1 to {MAX_COUNT:,}."
        raise BadInput("invalid-input", f"--count: {count} is out of range.", remedy)
    try:
        rule = Dst(dst)
    except ValueError:
        message = f"--dst: {dst[:40]!r} is not a rule."
        raise BadInput("invalid-input", message, "Use literal or once.") from None
    understood = _read("SCHEDULE", when, understand)
    assert understood is not None
    keys = {"timezone": _read("--tz", tz, parse_zone), **understood.keys}
    if _read("CRON", keys.get("cron"), parse_cron):
        keys["dst"] = rule
    schedule = Source("SCHEDULE").validate(Schedule, keys).resolved()
    start = _read("--from", after, lambda text: parse_time(text, schedule.zone)) or Clock().now()
    slots = Timetable(schedule, "next", start).upcoming(start, count)

    if as_json:
        print_json(slots)
        return
    say(describe(schedule))
    for slot in slots:
        say(f"  {slot.astimezone(schedule.zone):%a %Y-%m-%d %H:%M %Z}")
    if len(slots) < count:
        say("  No later time was found.")
    for remark in (*understood.assumptions, *warnings_about(schedule, start)):
        note(remark)


def _read(argument: str, typed: str | None, parse: Callable[[str], T]) -> T | None:
    try:
        return None if typed is None else parse(typed)
    except ValueError as error:
        problem, _, remedy = str(error).partition(". ")
        raise BadInput("invalid-input", f"{argument}: {problem}.", remedy) from None
