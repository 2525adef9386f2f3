"""Commands that define automations and explain them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from watchbill.cli.output import Json, fields, local, note, print_json, say, show, table
from watchbill.cli.session import AutomationId, opened, reading, remind_of_daemon

if TYPE_CHECKING:
    from watchbill.automations.operations.applying import Applied
    from watchbill.automations.views.explanations import Explanation
    from watchbill.automations.views.summaries import Summary

commands = typer.Typer()

IfVersion = Annotated[
    int | None, typer.Option(metavar="N", help="Refuse unless it is still at this version.")
]


@commands.command()
def apply(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH...", help="Automations in Markdown or TOML, or their folders."
        ),
    ],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the difference, and change nothing.")
    ] = False,
    prune: Annotated[
        bool, typer.Option("--prune", help="Delete what came from a folder and is gone from it.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Schedule automations from their files, or update them: all, or none."""
    with opened() as watchbill:
        applied = watchbill.apply(*paths, dry_run=dry_run, prune=prune)
        if as_json:
            print_json(applied)
        else:
            for each in applied:
                _print_applied(each, dry_run, alone=len(applied) == 1)
        if dry_run:
            note("This was a dry run, so nothing was changed.")
        elif applied:
            remind_of_daemon(watchbill)
        else:
            note("There is nothing to apply or delete.")


@commands.command("list")
def list_automations(as_json: Json = False) -> None:
    """List the automations, and when each runs next."""
    with reading(forgiving=True) as watchbill:
        show(watchbill.list(), as_json, _print_list)


@commands.command("show")
def show_automation(
    automation: AutomationId,
    as_file: Annotated[
        bool, typer.Option("--file", help="Print it as a file that applies back unchanged.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Show exactly what an automation would run."""
    from watchbill.automations.definitions import description
    from watchbill.base.home import Home
    from watchbill.config import load_config

    with reading() as watchbill:
        if as_file:
            show(watchbill.as_file(automation), as_json, lambda text: say(text.rstrip("\n")))
            return
        summary = watchbill.show(automation)
    if as_json:
        print_json(summary)
        return
    definition, config = summary.definition, load_config(Home.find())
    settings = description.rows(definition, config) if definition else [("definition", "damaged")]
    fields(
        [
            ("id", summary.id),
            ("state", f"{summary.state}, version {summary.version}"),
            ("kept by", summary.system_owner),
            ("file", summary.file),
            *settings,
            ("next", "\n".join(_times(summary))),
            ("hash", summary.digest),
        ]
    )


@commands.command()
def pause(automation: AutomationId, if_version: IfVersion = None, as_json: Json = False) -> None:
    """Stop scheduling an automation. A run that is under way finishes."""
    with opened(forgiving=True) as watchbill:
        show(watchbill.pause(automation, expected_version=if_version), as_json, _print_state)


@commands.command()
def resume(automation: AutomationId, if_version: IfVersion = None, as_json: Json = False) -> None:
    """Schedule a paused automation again, from now on."""
    with opened() as watchbill:
        show(watchbill.resume(automation, expected_version=if_version), as_json, _print_state)
        remind_of_daemon(watchbill)


@commands.command()
def delete(automation: AutomationId, if_version: IfVersion = None, as_json: Json = False) -> None:
    """Delete an automation and cancel its work. Its history stays."""
    with opened() as watchbill:
        show(watchbill.delete(automation, expected_version=if_version), as_json, _print_state)


@commands.command()
def why(automation: AutomationId, as_json: Json = False) -> None:
    """Explain why an automation did or did not run, and what to do about it."""
    with reading(forgiving=True) as watchbill:
        show(watchbill.why(automation), as_json, _print_explanation)


def _times(summary: "Summary") -> list[str]:
    """The next times in the schedule's own zone, and in this machine's where that differs."""
    from zoneinfo import ZoneInfo

    lines = []
    for moment in summary.next_times:
        there = moment.astimezone(ZoneInfo(summary.timezone or "UTC"))
        same = there.utcoffset() == moment.astimezone().utcoffset()
        lines.append(f"{there:%a %Y-%m-%d %H:%M:%S %Z}{'' if same else f' ({local(moment)} here)'}")
    return lines


def _print_applied(applied: "Applied", dry_run: bool, *, alone: bool) -> None:
    effect = f"would be {applied.effect}" if dry_run else applied.effect
    if applied.effect == "deleted":
        say(f"{applied.id}: {effect}, since it is gone from {Path(applied.file or '').parent}")
        for loss in applied.notes:
            say(f"  Note: {loss}")
        return
    paused = ", paused" if applied.state == "paused" else ""
    say(f"{applied.id}: {effect} (version {applied.version}{paused})")
    if dry_run and applied.effect == "unchanged" and not alone:  # It would bury the difference.
        return
    for line in applied.diff.splitlines():
        say(f"  {line}")
    say(f"  {applied.schedule}")
    for time in _times(applied):
        say(f"    {time}")
    facts = [("Budget", applied.budget), ("Cost", applied.cost), ("Sandbox", applied.sandbox)]
    for label, text in (*facts, *(("Note", caution) for caution in applied.notes)):
        if text:
            say(f"  {label}: {text}")


def _print_list(summaries: "list[Summary]") -> None:
    rows = [
        (
            each.id,
            each.state,
            each.kind or "damaged",
            local(next(iter(each.next_times), None)),
            each.schedule or "-",
        )
        for each in summaries
    ]
    empty = "There are no automations. Add one with `watchbill apply FILE`."
    table(("ID", "STATE", "WORK", "NEXT", "SCHEDULE"), rows, empty=empty)


def _print_state(summary: "Summary") -> None:
    say(f"{summary.id} is {summary.state} (version {summary.version}).")
    if summary.next_times:
        say(f"Next: {_times(summary)[0]}")
    elif summary.state == "active" and not (summary.definition and summary.definition.on):
        note("Its schedule has no more times.")


def _print_explanation(explanation: "Explanation") -> None:
    for reason in explanation.reasons:
        say(f"{reason.message} ({local(reason.at)})" if reason.at else reason.message)
        if reason.remedy:
            say(f"  {reason.remedy}")
    if explanation.next_at:
        say(f"Its next slot is {local(explanation.next_at)}.")
