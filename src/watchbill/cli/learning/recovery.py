"""Commands for recovery."""

from pathlib import Path
from typing import Annotated

import typer

from watchbill.cli.output import Json, fields, local, print_json, say, show, table
from watchbill.cli.session import RunId, as_owner, assembled, opened, remind_of_daemon
from watchbill.recovery import owner, report
from watchbill.recovery.intents import Receipt
from watchbill.recovery.owner import JobView, Status
from watchbill.recovery.routine import remedy_for

commands = typer.Typer()

JobName = Annotated[
    str | None, typer.Argument(metavar="NAME", help="A job's name, if there are several.")
]


@commands.command()
def enable(
    name: JobName = None,
    workspace: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder to tend. Default: this one.")
    ] = None,
    preset: Annotated[
        str | None, typer.Option(metavar="NAME", help="The preset to tend, if not the default.")
    ] = None,
    every: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="How often. Default: 15m. Sets the budget too."),
    ] = None,
    deliver_to: Annotated[
        str | None, typer.Option(metavar="CHANNEL", help="For incidents. Default: inbox.")
    ] = None,
    retire_guidance: Annotated[
        bool,
        typer.Option(
            "--retire-guidance/--keep-guidance",
            help="Whether it may retire advice that is shown not to help. Default: yes.",
        ),
    ] = True,
    as_json: Json = False,
) -> None:
    """Set a job up in config.toml, preview it, and activate it."""
    with as_owner("enable recovery") as assembly:
        found = owner.enable(
            assembly.engine,
            name,
            workspace=workspace,
            preset=preset,
            every=every,
            deliver_to=deliver_to,
            retire_guidance=retire_guidance,
        )
        now = owner.status(assembly.engine)
    job = next(job for job in now.jobs if job.id == found.job_id)
    if as_json:
        print_json({**dict(found), "job": job.name, "state": job.state, "uncovered": now.uncovered})
    elif found.status == "succeeded":
        _print_summary(job)
        _print_uncovered(now)
    else:
        _print_receipt(found)
        say()
        fields(_describe(job))
    if found.status != "succeeded":
        raise typer.Exit(1)
    with opened() as watchbill:
        remind_of_daemon(watchbill)


@commands.command()
def preview(name: JobName = None, as_json: Json = False) -> None:
    """Plan and verify every step of a job, and change nothing."""
    with as_owner("preview recovery") as assembly:
        found = owner.preview(assembly.engine, name)
    show(found, as_json, _print_receipt)
    if found.status != "succeeded":
        raise typer.Exit(1)


@commands.command()
def disable(name: JobName = None, as_json: Json = False) -> None:
    """Pause a job."""
    with as_owner("disable recovery") as assembly:
        found = owner.disable(assembly.engine, name)
    show(found, as_json, "It is off. To turn it on again: watchbill recovery enable")


@commands.command()
def status(as_json: Json = False) -> None:
    """Show each recovery job, and its latest run."""
    with assembled() as assembly:
        show(owner.status(assembly.engine), as_json, _print_status)


@commands.command()
def receipt(run_id: RunId, as_json: Json = False) -> None:
    """Show what each step of one run did."""
    with assembled() as assembly, assembly.instance.ledger.read() as tx:
        show(owner.receipt(tx, run_id), as_json, _print_receipt)


def _print_summary(job: JobView) -> None:
    advice = "retires advice that does not help, " if job.retire_guidance else ""
    say(f"Recovery is on for {report.place(job.workspace, job.preset)}. {job.schedule}.")
    say(f"It learns from verdicts, activates preferences, {advice}and retries stopped automations.")
    if not job.retire_guidance:
        say(f"Advice that does not help stays. {_how_to_retire(job)}")
    say("To see what it did: watchbill recovery status")


def _print_uncovered(found: Status) -> None:
    for line in report.gaps(found.uncovered):
        say(line)


def _how_to_retire(job: JobView) -> str:
    return f"To retire it: watchbill recovery enable {job.name} --retire-guidance"


def _heading(found: Receipt) -> str:
    kind = "Preview" if found.preview else "Run"
    return f"{kind} {found.run_id[:8]} of {found.job_id}: {found.status}"


def _print_latest(found: Receipt) -> None:
    if found.status == "succeeded":
        say("\n".join([_heading(found), *report.deeds(found)]))
    else:
        _print_receipt(found)


def _print_receipt(found: Receipt) -> None:
    say(_heading(found))
    rows = [(s.number, s.step, s.status, s.code or "", s.target or "") for s in found.steps]
    table(("#", "STEP", "STATUS", "CODE", "TARGET"), rows, empty="No step was reached.")
    if found.code not in (None, "ok"):
        say(remedy_for(found.code or "", found.job_id))


def _describe(job: JobView) -> list[tuple[str, object]]:
    return [
        ("job", f"{job.name} is {job.state}"),
        ("because", job.refusal),
        ("scope", f"{job.workspace} (preset {job.preset})"),
        ("schedule", job.schedule),
        ("next run", job.next_at and local(job.next_at)),
        ("bad advice", "is retired" if job.retire_guidance else f"stays. {_how_to_retire(job)}"),
    ]


def _print_status(found: Status) -> None:
    if not found.jobs:
        say("There is no recovery job. To set one up: watchbill recovery enable")
        return
    for job in found.jobs:
        fields(_describe(job))
        if latest := job.last_run or job.last_preview:
            say()
            _print_latest(latest)
        say()
    _print_uncovered(found)
    attested = (found.attestation.digest or "none")[:12]
    say(f"Attestation: {attested}, generation {found.attestation.generation}.")
    if found.runs_in_progress or found.stale_runs:
        say(f"Runs in progress: {found.runs_in_progress}. Past their deadline: {found.stale_runs}.")
