"""`watchbill forge`: from a spec, through trials, to a package."""

import re
import shlex
from pathlib import Path
from typing import Annotated

import typer

from watchbill.base.clock import Clock
from watchbill.base.errors import BadInput
from watchbill.base.home import Home
from watchbill.base.secrets import Secrets
from watchbill.base.userfiles import MAX_FILE_BYTES
from watchbill.cli.output import Json, fields, local, note, print_json, say, show
from watchbill.cli.workflows.brief import (
    Model,
    Out,
    Preset,
    Resume,
    Timeout,
    run_and_report,
    show_brief,
)
from watchbill.config import LiveConfig
from watchbill.forge import builds, inspection, starters, validation
from watchbill.forge.authoring import authoring_skill
from watchbill.forge.builds import BuildReport
from watchbill.forge.inspection import Candidate, Kind
from watchbill.forge.validation import Validation
from watchbill.instance import load_secrets
from watchbill.workflows.inputs.datafiles import read_data
from watchbill.workflows.inputs.snapshot import read_inputs
from watchbill.workflows.language.grammar import SPEC_SCHEMA
from watchbill.workflows.programs import candidates
from watchbill.workflows.programs.frozen import Target
from watchbill.workflows.programs.registry import find_workflow
from watchbill.workflows.programs.templates import SOURCE_BRIEF
from watchbill.workflows.running.execution import RunRequest

commands = typer.Typer()

Spec = Annotated[Path, typer.Argument(metavar="SPEC", help="A .json or .yaml file.")]
Ref = Annotated[
    str,
    typer.Argument(metavar="SPEC|REF", help="A spec's file, or the start of a candidate's hash."),
]
TargetName = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="python for a wheel, or dsh for an npm package that DeepSeek Harness runs by itself.",
        show_default="python",
    ),
]


@commands.command()
def new(
    path: Spec,
    template: Annotated[
        str | None,
        typer.Option(
            help="source-brief (also -long and -strict), action-items or ticket-triage.",
            show_default="source-brief",
        ),
    ] = None,
    from_run: Annotated[
        str | None,
        typer.Option(metavar="RUN", help="A brief that went well. Its dimensions become defaults."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a new spec to edit."""
    if from_run is None:
        spec = starters.from_template(template or SOURCE_BRIEF)
    elif template is None:
        spec = starters.from_run(Home.find(), from_run)
    else:
        raise BadInput("invalid-input", "--template and --from-run are both given.", "Give one.")
    made = {"path": path.absolute(), "id": starters.write_spec(spec, path)}
    then = f"watchbill forge validate {shlex.quote(str(path))}"
    show(made, as_json, f"Wrote {path}. Edit it, and then run: {then}")


@commands.command()
def validate(path: Spec, target: TargetName = None, as_json: Json = False) -> None:
    """Check a spec, and store it as a candidate that never changes."""
    report = _validated(path, target, as_json)
    show(report, as_json, lambda _: _print_validation(report, _typed(str(path), target)))


@commands.command()
def trial(
    ref: Ref,
    inputs: Annotated[Path, typer.Argument(metavar="INPUTS", help="A .json or .yaml file.")],
    workspace: Annotated[
        Path | None,
        typer.Option(help="Where the files that it names are.", show_default="the file's folder"),
    ] = None,
    model: Model = None,
    preset: Preset = "default",
    timeout: Timeout = "1h",
    out: Out = None,
    resume: Resume = None,
    target: TargetName = None,
    as_json: Json = False,
) -> None:
    """Run a candidate on one set of inputs, and keep the record."""
    workflow = find_workflow(f"candidate:{_candidate(ref, target, as_json)}")
    request = RunRequest(
        inputs=read_inputs(inputs),
        workspace=(workspace or inputs.parent).absolute(),
        out=out,
        resume=(resume,) if resume else (),
    )
    run_and_report(workflow, request, preset, model, timeout, as_json)
    note(f"After two trials on different inputs: watchbill forge package {_typed(ref, target)}")


@commands.command()
def package(
    ref: Ref,
    trials: Annotated[
        list[str] | None,
        typer.Option(
            "--trial",
            metavar="RUN",
            help="A trial that succeeded. Give at least two.",
            show_default="the last two that differ",
        ),
    ] = None,
    out: Annotated[Path | None, typer.Option(help="A folder for a copy of the package.")] = None,
    target: TargetName = None,
    as_json: Json = False,
) -> None:
    """Package a candidate that has succeeded on two different inputs."""
    report = builds.package(
        Home.find(), _candidate(ref, target, as_json), trials, _secrets(), Clock()
    )
    show(builds.copy_archive(report, out) if out else report, as_json, _print_build)


@commands.command()
def inspect(
    kind: Annotated[str, typer.Argument(metavar="KIND", help="candidate, run, build or template.")],
    name: Annotated[str, typer.Argument(metavar="ID", help="Its id, or the start of it.")],
    as_json: Json = False,
) -> None:
    """Show a stored candidate, run or build."""
    match Kind.parse(kind, "something that the forge keeps"):
        case Kind.CANDIDATE:
            show(inspection.candidate(Home.find(), name), as_json, _print_candidate)
        case Kind.RUN:
            show_brief(name, as_json)
        case Kind.BUILD:
            show(builds.find(Home.find(), name, Clock()), as_json, _print_build)
        case Kind.TEMPLATE:
            print_json(starters.from_template(name))


@commands.command()
def schema(as_json: Json = False) -> None:
    """Print the JSON Schema of a spec."""
    print_json(SPEC_SCHEMA)


@commands.command()
def skill(as_json: Json = False) -> None:
    """Print the skill that teaches an agent to write a spec."""
    show({"text": authoring_skill()}, as_json, lambda shown: say(shown["text"].rstrip()))


def _validated(path: Path, target: str | None, as_json: bool) -> Validation:
    """The report on a sound spec. For any other, its diagnostics end the command."""
    wanted = Target.parse(target or Target.PYTHON, "a target")
    report = validation.validate(Home.find(), read_data(path, MAX_FILE_BYTES), _secrets(), wanted)
    if report.diagnostics:
        show(report, as_json, _print_diagnostics)
        raise typer.Exit(BadInput.exit_code)
    return report


def _candidate(typed: str, target: str | None, as_json: bool) -> str:
    if not re.fullmatch(r"\s*(candidate:)?[0-9a-f]*\s*", typed, re.IGNORECASE):
        return str(_validated(Path(typed), target, as_json).draft_ref)
    return candidates.find(
        Home.find(), typed, Target.parse(target, "a target") if target else None
    ).hash


def _typed(ref: str, target: str | None) -> str:
    return shlex.join([ref, "--target", target] if target else [ref])


def _secrets() -> Secrets:
    home = Home.find()
    return load_secrets(home, LiveConfig(home))


def _print_validation(report: Validation, spec: str) -> None:
    fields([("Candidate", report.draft_ref), ("Agent calls", f"at most {report.max_agent_calls}")])
    say(f"Try it: watchbill forge trial {spec} INPUTS.json")


def _print_diagnostics(report: Validation) -> None:
    for each in report.diagnostics:
        say(f"{each.heading}\n  {each.message}\n  {each.remedy}\n")
    count = len(report.diagnostics)
    say(f"{count} problem{'' if count == 1 else 's'}. No candidate was stored.")


def _print_candidate(found: Candidate) -> None:
    manifest = found.manifest
    fields(
        [
            ("Candidate", found.draft_ref),
            ("Workflow", f"{manifest.id} {manifest.version}"),
            ("Target", found.target),
            ("Agent calls", f"at most {found.max_agent_calls}"),
            ("Spec", manifest.spec_hash),
            ("Runtime", manifest.runtime_hash),
            ("Checks", manifest.checks_hash),
            ("Compiler", f"version {manifest.compiler_version}"),
            ("Adapter", f"version {manifest.adapter_version}"),
        ]
    )
    say(f"\n{found.program}")


def _print_build(report: BuildReport) -> None:
    installed, verified = report.installed, report.verified
    trials = ", ".join(each.run_id for each in report.packaged.trials)
    archive = shlex.quote(str(report.archive))
    if report.target is Target.DSH:
        install = f"not yet. Run: dsh plugin --profile web add {archive}"
        verify = f"not yet. It is after one success of the tool {report.tool} in DSH."
    else:
        install = f"not yet. Beside Watchbill, run: pip install {archive}"
        verify = f"not yet. It is after one success of: {report.command} run ..."
    fields(
        [
            ("Build", report.build_hash),
            ("Workflow", f"{report.id} {report.version}"),
            ("Candidate", report.draft_ref),
            ("Wheel" if report.wheel else "Tarball", report.archive),
            ("SHA-256", report.archive_hash),
            ("Packaged", f"{local(report.packaged.at)}, after trials {trials}"),
            ("Installed", local(installed.at) if installed else install),
            ("Verified", f"{local(verified.at)}, by run {verified.run_id}" if verified else verify),
        ]
    )
