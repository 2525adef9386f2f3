"""Commands that start, list, show and stop runs."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from watchbill.base.interrupts import stopping_on_signals
from watchbill.cli.jobs.backfill import backfill
from watchbill.cli.jobs.run_reports import (
    StepPrinter,
    print_diff,
    print_history,
    print_result,
    print_run,
    print_transcript,
)
from watchbill.cli.output import Json, note, print_json, say, show
from watchbill.cli.session import AutomationId, OptionalAutomationId, RunId, opened, reading

if TYPE_CHECKING:
    from watchbill.app.public import Watchbill
    from watchbill.learning.verdicts import JudgedFullRun

commands = typer.Typer()

_ROWS_FOR_PEOPLE = 20


@commands.command()
def run(
    target: Annotated[
        str | None,
        typer.Argument(metavar="FILE|ID", help="A file, or an automation that is applied."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="On a throw-away copy, with outward calls held.")
    ] = False,
    like: Annotated[
        str | None, typer.Option(metavar="RUN", help="A dry run on that run's context and event.")
    ] = None,
    continues: Annotated[
        str | None,
        typer.Option("--continue", metavar="RUN", help="Go on from that run's files and journal."),
    ] = None,
    said: Annotated[
        str | None, typer.Option("--say", metavar="TEXT", help="With --continue: what to change.")
    ] = None,
    preview: Annotated[
        bool, typer.Option("--preview", help="With no tools, delivery or production budget.")
    ] = False,
    show_prompt: Annotated[
        bool, typer.Option("--show-prompt", help="Print what would be sent, and send nothing.")
    ] = False,
    first: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="Make up for the slots from then.")
    ] = None,
    last: Annotated[
        str | None, typer.Option("--to", metavar="TIME", help="The end of those slots.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Run an automation once, now, without scheduling it."""
    if first is not None or last is not None:
        is_alone = not (preview or show_prompt or dry_run) and like is continues is said is None
        backfill(target or "", first, last, is_alone=is_alone, as_json=as_json)
        return
    if not show_prompt:
        on_step = None if as_json else StepPrinter(note)
        _run_in_foreground(
            lambda watchbill: watchbill.run(
                target,
                preview=preview,
                dry_run=dry_run,
                like=like,
                continues=continues,
                say=said,
                on_step=on_step,
            ),
            as_json,
        )
        return
    if continues or said:
        raise typer.BadParameter("It cannot show a run that continues.", param_hint="--show-prompt")
    with opened() as watchbill:
        prompt = watchbill.prompt(target, like=like)
    if as_json:
        print_json(prompt)
    elif prompt.instructions:
        say(f"--- instructions\n{prompt.instructions}\n--- prompt\n{prompt.prompt}")
    else:
        say(prompt.prompt)


@commands.command()
def probe(automation: AutomationId, as_json: Json = False) -> None:
    """Try a stopped automation again, after fixing the cause."""
    _run_in_foreground(lambda watchbill: watchbill.probe(automation), as_json)
    if not as_json:
        say("It works again, and is no longer stopped.")


@commands.command()
def history(
    automation: OptionalAutomationId = None,
    limit: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=10**9, help="Default: 20, or all with --json."),
    ] = None,
    as_json: Json = False,
) -> None:
    """List runs, newest first."""
    with reading(forgiving=True) as watchbill:
        runs = watchbill.history(automation, limit=limit or (None if as_json else _ROWS_FOR_PEOPLE))
    show(runs, as_json, print_history)
    if not (as_json or limit) and len(runs) == _ROWS_FOR_PEOPLE:
        note("These are the newest. --limit N lists more.")


@commands.command()
def result(
    run_id: RunId,
    transcript: Annotated[
        bool, typer.Option("--transcript", help="Add the whole conversation.")
    ] = False,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Print each step as it happens, until it ends.")
    ] = False,
    diff: Annotated[bool, typer.Option("--diff", help="Show only what it changed.")] = False,
    as_json: Json = False,
) -> None:
    """Show a run: its output, tool calls, usage and diagnostic, or its steps so far."""
    with reading(forgiving=True) as watchbill:
        if follow:
            print_step = StepPrinter(note if as_json else say)
            for line in watchbill.follow(run_id):
                print_step(line)
        if diff:
            show(watchbill.diff(run_id), as_json, print_diff)
            return
        found = watchbill.result(run_id)
        is_abandoned = watchbill.progress(run_id, limit=0).is_abandoned
    show(found, as_json, print_run if follow else print_result)
    if is_abandoned:
        note("Its process has died or frozen. The next `serve` or `run` records what became of it.")
    if transcript and not as_json:
        print_transcript(found)


@commands.command()
def cancel(run_id: RunId, as_json: Json = False) -> None:
    """Stop a run that is waiting or under way."""
    with opened(forgiving=True) as watchbill:
        found = watchbill.cancel(run_id)
    if as_json:
        print_json(found)
    elif found.ended_at:
        say(f"Run {found.run_id[:8]} of {found.automation_id} is cancelled.")
    else:
        say(f"Run {found.run_id[:8]} of {found.automation_id} was told to stop.")
        say(f"To see how it ended: watchbill result {found.run_id[:8]}")


def _run_in_foreground(start: "Callable[[Watchbill], JudgedFullRun]", as_json: bool) -> None:
    # A signal is passed on once the run has wound down, and must not stop the report of it.
    with opened() as watchbill, stopping_on_signals(watchbill.stop, pass_on=False):
        finished = start(watchbill)
    show(finished, as_json, print_run)
    if finished.status != "succeeded":
        raise typer.Exit(1)
