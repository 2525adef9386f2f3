"""`watchbill brief`, which makes a source brief, and `watchbill briefs`, which keeps them."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from watchbill.base.errors import BadInput
from watchbill.base.unattended import require_owner
from watchbill.cli.output import Json, fields, local, note, say, show, table

if TYPE_CHECKING:
    from watchbill.workflows.programs.workflow import Workflow
    from watchbill.workflows.results.records import WorkflowRun
    from watchbill.workflows.running.execution import RunRequest

commands = typer.Typer()
briefs = typer.Typer()
commands.add_typer(briefs, name="briefs")

RunId = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, or the start of it.")]
Model = Annotated[str | None, typer.Option(help="PROVIDER:MODEL.")]
Preset = Annotated[str, typer.Option(help="A preset from config.toml.")]
Timeout = Annotated[str, typer.Option(help="When to give up.")]
Out = Annotated[Path | None, typer.Option(help="A folder for a copy of the report.")]
Resume = Annotated[
    str | None, typer.Option(metavar="RUN", help="Reuse the answers that this run paid for.")
]


@commands.command()
def brief(
    files: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="FILE|FOLDER|URL...",
            help="Text, PDF, DOCX, PPTX, XLSX, CSV, HTML, EPUB, ODT or mail.",
        ),
    ] = None,
    topic: Annotated[
        str | None, typer.Option(help="The question that the brief should answer.")
    ] = None,
    dimension: Annotated[
        list[str] | None, typer.Option(help="A thing to compare. Give 1 to 6.")
    ] = None,
    long: Annotated[
        bool, typer.Option("--long", help="Read long files in parts, in more calls.")
    ] = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="Take 4 short files, and fail on one wrong quote.")
    ] = False,
    language: Annotated[
        str | None, typer.Option(help="The report's language.", show_default="the topic's")
    ] = None,
    min_successful: Annotated[
        int | None, typer.Option(help="How many files must give evidence. Others may then fail.")
    ] = None,
    review: Annotated[
        bool, typer.Option("--review", help="Have the model label support, in one more call.")
    ] = False,
    model: Model = None,
    preset: Preset = "default",
    timeout: Timeout = "1h",
    out: Out = None,
    resume: Resume = None,
    as_json: Json = False,
) -> None:
    """Compare documents in a report whose every quote is checked against its source."""
    from watchbill.base.home import Home
    from watchbill.workflows.inputs.reader import Notes
    from watchbill.workflows.programs import registry, templates
    from watchbill.workflows.results.store import find_folder
    from watchbill.workflows.running.execution import RunRequest

    if long and strict:
        raise BadInput("invalid-input", "--long and --strict are both given.", "Give one.")
    typed = {
        "topic": topic,
        "dimensions": dimension,
        "language": language,
        "minSuccessful": min_successful,
    }
    inputs = {key: value for key, value in typed.items() if value is not None}
    home, workflow, notes = Home.find(), None, Notes()
    if resume:
        folder = find_folder(home, resume)
        earlier, inputs = folder.run(), folder.stored_given() | inputs
        workflow = None if long or strict else registry.workflow_of(earlier, home)
        out = out or earlier.out
        notes = notes if files else Notes.kept_in(folder)
        if model is None and preset == "default":
            model, preset = earlier.model, earlier.preset
    elif not (files and topic is not None and dimension):
        remedy = "Write: watchbill brief FILE... --topic QUESTION --dimension cost"
        raise BadInput("invalid-input", "A brief needs files, --topic and --dimension.", remedy)
    rules = templates.LONG_SOURCE_BRIEF if long else templates.SOURCE_BRIEF
    workflow = workflow or registry.find_workflow(
        templates.STRICT_SOURCE_BRIEF if strict else rules
    )
    request = RunRequest(
        inputs=inputs,
        workspace=Path.cwd(),
        review=review,
        notes=notes,
        out=out,
        resume=(resume,) if resume else (),
    )
    run_and_report(workflow, request, preset, model, timeout, as_json, files or ())


def run_and_report(
    workflow: "Workflow",
    request: "RunRequest",
    preset: str,
    model: str | None,
    timeout: str,
    as_json: bool,
    files: Sequence[str] = (),
) -> None:
    from watchbill.app.direct_workflows import run_for_owner
    from watchbill.workflows.running.progress import closing_words

    outcome = run_for_owner(
        workflow, request, files=files, preset=preset, model=model, timeout=timeout, say=note
    )
    show(outcome.run, as_json, lambda _: _print_report(outcome.markdown))
    for line in closing_words(outcome.run):
        note(line)
    if outcome.run.failure is not None:
        raise typer.Exit(1)


@briefs.callback(invoke_without_command=True)
def list_briefs(
    context: typer.Context,
    limit: Annotated[int, typer.Option(min=1, help="How many runs to list.")] = 20,
    as_json: Json = False,
) -> None:
    """List past briefs and other workflow runs, show one, or mark a finding's support."""
    from watchbill.base.home import Home
    from watchbill.workflows.results.store import recent_runs

    if context.invoked_subcommand is None:
        runs, damaged = recent_runs(Home.find(), limit)
        for error in damaged:
            note(str(error))
        show(sorted(runs, key=lambda run: run.started_at, reverse=True), as_json, _list)


@briefs.command("show")
def show_brief(run_id: RunId, as_json: Json = False) -> None:
    """Show a run's report and its record."""
    from watchbill.base.home import Home
    from watchbill.workflows.results.outputs import markdown
    from watchbill.workflows.results.store import find_folder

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
    remark: Annotated[
        str | None,
        typer.Option("--note", help="Why, for the report's readers. Default: as it was."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Say whether a finding's quotes support it. The report is written again with your mark."""
    from watchbill.base.home import Home
    from watchbill.workflows.brief.support import mark_support
    from watchbill.workflows.results.records import Support

    require_owner("mark a finding's support")
    label = Support.parse(support, "a label of support")
    run = mark_support(Home.find(), run_id, finding, label, remark)
    show(run, as_json, f"Marked {finding} {label}. See {run.outputs[-1]}")


def _print_report(markdown: str) -> None:
    from rich.console import Console
    from rich.markdown import Markdown

    if sys.stdout.isatty():
        Console().print(Markdown(markdown))
    else:
        say(markdown)


def _list(runs: "list[WorkflowRun]") -> None:
    rows = [(run.run_id, local(run.started_at), run.status, _summary(run)) for run in runs]
    table(["Run", "Started", "Status", "About"], rows, empty="No brief has been made yet.")


def _summary(run: "WorkflowRun") -> str:
    about = run.topic or run.workflow
    return f"[{run.failure.code}] {about}" if run.failure else about


def _describe(run: "WorkflowRun", folder: Path) -> None:
    from watchbill.workflows.running.progress import usage_words

    fields(
        [
            ("Run", run.run_id),
            ("Workflow", f"{run.workflow} {run.candidate[:12]}"),
            ("Status", run.status),
            ("Failure", run.failure and f"{run.failure.message}\n{run.failure.remedy}"),
            ("Engine", run.engine),
            ("Business status", run.business_status),
            ("Clean-up errors", "\n".join(run.cleanup_errors)),
            ("Late cancel", run.late_cancel),
            ("Started", local(run.started_at)),
            ("Model", run.model),
            ("Used", usage_words(run)),
            ("Folder", folder),
            ("Pruned", "Its report and input are deleted." if run.pruned else None),
        ]
    )
