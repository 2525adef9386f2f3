"""`watchbill next`: trying a cron expression before it goes into an automation."""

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
    cron: Annotated[
        str, typer.Argument(metavar="CRON", help='Five fields in quotes, such as "0 8 * * 1-5".')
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
    """Say what a cron expression means, and when it fires next."""
    from watchbill.schedule import Dst, Schedule, Timetable, clock_change_warning, describe
    from watchbill.schedule.cron import parse_cron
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
    schedule = Schedule(
        cron=_read("CRON", cron, parse_cron),
        timezone=_read("--tz", tz, parse_zone),
        dst=rule,
    ).resolved()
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
    if warning := clock_change_warning(schedule, start):
        note(warning)


def _read(argument: str, typed: str | None, parse: Callable[[str], T]) -> T | None:
    try:
        return None if typed is None else parse(typed)
    except ValueError as error:
        problem, _, remedy = str(error).partition(". ")
        raise BadInput("invalid-input", f"{argument}: {problem}.", remedy) from None
