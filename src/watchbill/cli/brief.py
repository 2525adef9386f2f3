"""`watchbill brief`, which makes a source brief, and `watchbill briefs`, which keeps them."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from watchbill.cli.output import Json, fields, local, note, say, show, table
from watchbill.errors import BadInput, suggest
from watchbill.unattended import require_owner

if TYPE_CHECKING:
    from watchbill.workflows.execution import RunRequest
    from watchbill.workflows.progress import Event
    from watchbill.workflows.records import Outcome, WorkflowRun

commands = typer.Typer()
briefs = typer.Typer()
commands.add_typer(briefs, name="briefs")

RunId = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, or the start of it.")]


@commands.command()
def brief(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="Text, Markdown, PDF, DOCX or HTML.")
    ],
    topic: Annotated[str, typer.Option(help="The question that the brief should answer.")],
    dimension: Annotated[list[str], typer.Option(help="A thing to compare. Give 1 to 6.")],
    long: Annotated[
        bool, typer.Option("--long", help="Take up to 64 files of 200,000 characters each.")
    ] = False,
    language: Annotated[
        str | None, typer.Option(help="The report's language.", show_default="the topic's")
    ] = None,
    min_successful: Annotated[
        int | None, typer.Option(help="How many files must give evidence.", show_default="all")
    ] = None,
    review: Annotated[
        bool, typer.Option("--review", help="Have the model label support, in one more call.")
    ] = False,
    model: Annotated[str | None, typer.Option(help="PROVIDER:MODEL.")] = None,
    preset: Annotated[str, typer.Option(help="A preset from config.toml.")] = "default",
    timeout: Annotated[str, typer.Option(help="When to give up.")] = "1h",
    out: Annotated[Path | None, typer.Option(help="A folder for a copy of the report.")] = None,
    as_json: Json = False,
) -> None:
    """Compare documents in a report whose every quote is checked against its source."""
    import asyncio

    from watchbill.durations import parse_duration
    from watchbill.workflows.documents import read_materials
    from watchbill.workflows.execution import RunRequest
    from watchbill.workflows.inputs import load_inputs
    from watchbill.workflows.registry import LONG_SOURCE_BRIEF, SOURCE_BRIEF, find_workflow

    require_owner("run a brief")
    try:
        time_limit = parse_duration(timeout)
    except ValueError as error:
        raise BadInput("invalid-input", f"--timeout: {error}", "Nothing was run.") from None
    given = {
        "topic": topic,
        "materials": read_materials(files, Path()),
        "dimensions": dimension,
        "language": language,
        "minSuccessful": min_successful,
    }
    request = RunRequest(
        workflow=LONG_SOURCE_BRIEF if long else SOURCE_BRIEF,
        inputs={key: value for key, value in given.items() if value is not None},
        workspace=Path.cwd(),
        review=review,
        timeout=time_limit,
        out=out,
    )
    # A slip of the hand should be an error now, and no failed run in the records.
    load_inputs(find_workflow(request.workflow), request.inputs, request.workspace)
    if out is not None:
        _check_out(out, files)

    outcome = asyncio.run(_run(request, preset, model))
    show(outcome.run, as_json, lambda _: _print_report(outcome.markdown))
    _conclude(outcome.run)


@briefs.callback(invoke_without_command=True)
def list_briefs(
    context: typer.Context,
    limit: Annotated[int, typer.Option(min=1, help="How many runs to list.")] = 20,
    as_json: Json = False,
) -> None:
    """List past briefs, show one, or mark whether a finding is supported."""
    from watchbill.home import Home
    from watchbill.workflows.store import recent_runs

    if context.invoked_subcommand is None:
        runs, damaged = recent_runs(Home.find(), limit)
        for error in damaged:
            note(str(error))
        show(runs, as_json, _list)


@briefs.command("show")
def show_brief(run_id: RunId, as_json: Json = False) -> None:
    """Show a run's report and its record."""
    from watchbill.home import Home
    from watchbill.workflows.brief.outputs import markdown
    from watchbill.workflows.store import find_folder

    folder = find_folder(Home.find(), run_id)

    def render(run: "WorkflowRun") -> None:
        if run.value is not None:
            _print_report(markdown(run, folder.stored_input()))
        _describe(run, folder.path)

    show(folder.run(), as_json, render)


@briefs.command()
def mark(
    run_id: RunId,
    finding: Annotated[str, typer.Argument(help="A finding's id, such as f3.")],
    support: Annotated[
        str, typer.Argument(help="supported, partly-supported, unsupported or not-reviewed.")
    ],
    remark: Annotated[str, typer.Option("--note", help="Why, for the report's readers.")] = "",
    as_json: Json = False,
) -> None:
    """Say whether a finding's quotes support it. The report is written again with your mark."""
    from watchbill.home import Home
    from watchbill.workflows.brief.support import mark_support
    from watchbill.workflows.records import Support

    require_owner("mark a finding's support")
    try:
        label = Support("-".join(support.split()))
    except ValueError:
        message = f"{support[:40]!r} is not a label of support."
        raise BadInput("invalid-input", message, suggest("", Support)) from None
    run = mark_support(Home.find(), run_id, finding, label, remark)
    show(run, as_json, lambda _: say(f"Marked {finding} {label}. See {run.outputs[-1]}"))


def _check_out(out: Path, files: list[str]) -> None:
    """Find out before any call is paid for."""
    from tempfile import TemporaryFile

    from watchbill.workflows.brief.outputs import HTML, JSON, MARKDOWN

    written = {(out / name).resolve() for name in (HTML, JSON, MARKDOWN)}
    if lost := [name for name in files if Path(name).resolve() in written]:
        message = f"The report would overwrite {lost[0]}, which is one of its materials."
        raise BadInput("unusable-folder", message, "Give --out another folder.")
    try:
        out.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=out).close()
    except OSError as error:
        message = f"Cannot write to {out}: {error.strerror}."
        raise BadInput("unusable-folder", message, "Give --out another folder.") from error


async def _run(request: "RunRequest", preset: str, model: str | None) -> "Outcome":
    import asyncio
    import signal

    from watchbill.agents.resolve import resolve_agent
    from watchbill.agents.runners import Runners
    from watchbill.cancel import CancelReason, CancelSignal
    from watchbill.config import load_config
    from watchbill.home import Home
    from watchbill.secrets import Secrets
    from watchbill.workflows.calls import ModelAccess
    from watchbill.workflows.service import Workflows

    home = Home.find()
    home.create()
    agent = resolve_agent(load_config(home), preset=preset, model=model)
    runners = Runners(home)
    access = ModelAccess(agent, runners.get(agent), Secrets.load(home))
    cancel = CancelSignal()
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGINT, cancel.set, CancelReason.OWNER)
    loop.add_signal_handler(signal.SIGTERM, cancel.set, CancelReason.SHUTDOWN)
    note(f"Using {agent.model}.")
    return await Workflows(home).run(
        request, access, cancel, listener=_progress, clean_up=runners.close
    )


def _progress(event: "Event") -> None:
    from watchbill.workflows.progress import Stage

    if event.stage is Stage.ASKING:
        note(f"{event.label} ...")
    elif event.stage is Stage.ANSWERED:
        note(f"{event.label}: {event.problem or 'answered'}")


def _print_report(markdown: str) -> None:
    from rich.console import Console
    from rich.markdown import Markdown

    if sys.stdout.isatty():
        Console().print(Markdown(markdown))
    else:
        say(markdown)


def _conclude(run: "WorkflowRun") -> None:
    note(f"Used {_usage(run)}.")
    for error in run.cleanup_errors:
        note(f"Clean-up failed: {error}")
    if run.outputs:
        note(f"Open {run.outputs[-1].as_uri()}")
    if run.failure is not None:
        note(f"Error [{run.failure.code}]: {run.failure.message}\n{run.failure.remedy}")
        raise typer.Exit(1)


def _list(runs: "list[WorkflowRun]") -> None:
    rows = [(run.run_id, local(run.started_at), run.status, _gist(run)) for run in runs]
    table(["Run", "Started", "Status", "About"], rows, empty="No brief has been made yet.")


def _gist(run: "WorkflowRun") -> str:
    return f"[{run.failure.code}] {run.topic}" if run.failure else run.topic


def _describe(run: "WorkflowRun", folder: Path) -> None:
    fields(
        [
            ("Run", run.run_id),
            ("Status", run.status),
            ("Failure", run.failure and f"{run.failure.message}\n{run.failure.remedy}"),
            ("Engine", run.engine),
            ("Business status", run.business_status),
            ("Clean-up errors", "\n".join(run.cleanup_errors)),
            ("Late cancel", run.late_cancel),
            ("Started", local(run.started_at)),
            ("Model", run.model),
            ("Used", _usage(run)),
            ("Folder", folder),
        ]
    )


def _usage(run: "WorkflowRun") -> str:
    if run.finished_at is None:
        return "unknown"
    tokens = "unknown" if run.usage.tokens is None else f"{run.usage.tokens:,}"
    cost = "unknown cost" if run.usage.cost is None else f"${run.usage.cost:.4f}"
    return f"{len(run.calls)} calls, {tokens} tokens, {cost}"
