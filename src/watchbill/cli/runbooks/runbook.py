"""`watchbill runbook`: one long task, from its draft to its proven end."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from watchbill.base.errors import BadInput
from watchbill.base.phrases import count
from watchbill.base.records import Form
from watchbill.base.userfiles import Source, read_text
from watchbill.cli.output import Json, fields, note, say, show, table
from watchbill.cli.session import instance_alone
from watchbill.instance import Instance
from watchbill.ledger import duty
from watchbill.runbooks import store
from watchbill.runbooks.folder import DRAFT, inside
from watchbill.runbooks.model.messages import meanwhile, one_line
from watchbill.runbooks.model.requests import Checkpoint, Ending, Finish, Pause
from watchbill.runbooks.model.status import DriveStatus, ProofStatus, Status
from watchbill.runbooks.operations import (
    checkpoints,
    endings,
    finishing,
    lookup,
    pauses,
    resumes,
    start,
)
from watchbill.runbooks.operations.finishing import Verdict
from watchbill.runbooks.operations.handle import RunbookHandle

FormT = TypeVar("FormT", bound=Form)

commands = typer.Typer()

Id = Annotated[str, typer.Argument(metavar="ID", help="The runbook's id.")]
OptionalId = Annotated[
    str | None, typer.Argument(metavar="[ID]", help="Default: this workspace's latest runbook.")
]


def _many(name: str, metavar: str, help_: str) -> object:
    return typer.Option(name, metavar=metavar, help=f"{help_} May be repeated.")


Risks = Annotated[list[str] | None, _many("--risk", "TEXT", "A risk that remains.")]


@commands.command()
def new(
    run_id: Id,
    goal: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What is true when the work is done.")
    ] = None,
    checks: Annotated[
        list[str] | None, _many("--check", "COMMAND", "What exits 0 when it is.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a draft, with this folder as the workspace: complete, or else one to fill in."""
    if (goal is None) != (checks is None):
        remedy = 'Give both, as in: --goal "Export the stock as CSV." --check "pytest -q"'
        raise BadInput("usage", "--goal and --check go together.", remedy)
    with _named(run_id) as handle:
        if goal is None or checks is None:
            show(start.draft(handle), as_json, print_status)
        else:
            show(start.draft_from_goal(handle, goal, checks), as_json, _print_drafted)


@commands.command()
def prepare(run_id: Id, as_json: Json = False) -> None:
    """Freeze the draft, and ask the owner to approve it."""
    with _named(run_id) as handle:
        show(start.prepare(handle), as_json, print_status)


@commands.command()
def begin(run_id: Id, as_json: Json = False) -> None:
    """Begin a runbook that the owner has approved."""
    with _named(run_id) as handle:
        show(start.begin(handle), as_json, print_status)


@commands.command()
def checkpoint(
    run_id: Id,
    outcome: Annotated[str, typer.Option(metavar="TEXT", help="What the work achieved.")],
    milestone: Annotated[
        str | None,
        typer.Option(metavar="ID", help="The active milestone. Without it, nothing is closed."),
    ] = None,
    next_: Annotated[
        str | None, typer.Option("--next", metavar="ID", help="The next one, if any is pending.")
    ] = None,
    verify: Annotated[list[str] | None, _many("--verify", "ID", "A check to run.")] = None,
    stated: Annotated[
        list[str] | None,
        _many("--state", "ID=EVIDENCE", "That a verification with no command has passed."),
    ] = None,
    changes: Annotated[list[str] | None, _many("--change", "TEXT", "A change made.")] = None,
    artifacts: Annotated[list[str] | None, _many("--artifact", "TEXT", "A thing made.")] = None,
    deviations: Annotated[
        list[str] | None, _many("--deviation", "TEXT", "A departure from the plan.")
    ] = None,
    risks: Risks = None,
    as_json: Json = False,
) -> None:
    """Run the approved checks and, if they pass, close the active milestone."""
    claims = [{"id": id_, "passed": True, "evidence": s} for id_, s in _pairs("--state", stated)]
    request = _form(
        Checkpoint,
        milestone=milestone,
        outcome=outcome,
        next=next_,
        verifications=[*(verify or []), *claims],
        changes=changes,
        artifacts=artifacts,
        deviations=deviations,
        risks=risks,
    )
    with _named(run_id) as handle:
        _patience()
        show(checkpoints.checkpoint(handle, request), as_json, print_status)


@commands.command()
def pause(
    run_id: Id,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why the owner must decide.")],
    blocked: Annotated[
        bool, typer.Option("--blocked", help="Something outside stops the work.")
    ] = False,
    question: Annotated[str | None, typer.Option(metavar="TEXT", help="What to ask.")] = None,
    options: Annotated[
        list[str] | None, _many("--option", "ID=SUMMARY", "A choice that keeps the plan.")
    ] = None,
    recommend: Annotated[str | None, typer.Option(metavar="ID", help="The best option.")] = None,
    as_json: Json = False,
) -> None:
    """Stop all changes to the workspace until the owner answers."""
    request = _form(
        Pause,
        reason=reason,
        blocked=blocked,
        question=question,
        options=[{"id": id_, "summary": text} for id_, text in _pairs("--option", options)],
        recommendation=recommend,
    )
    with _named(run_id, anywhere=True) as handle:
        show(pauses.pause(handle, request), as_json, print_status)


@commands.command()
def resume(
    answer: Annotated[
        str,
        typer.Argument(
            metavar="ANSWER", help="D-...:OPTION, D-...:none, or an approved revision R-..."
        ),
    ],
    reopen: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="When all have ended, one milestone to do again."),
    ] = None,
    drop_revision: Annotated[
        bool, typer.Option("--drop-revision", help="Go on without the revision that you approved.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Answer a pause, so that the work goes on. Only the owner can."""
    with instance_alone() as instance:
        handle = lookup.by_answer(instance, answer)
        status = resumes.resume(handle, answer, reopen or (), drop_revision=drop_revision)
        show(status, as_json, print_status)
        say_who_drives(instance, status)


@commands.command()
def revise(
    decision: Annotated[str, typer.Argument(metavar="DECISION", help="The open one: D-...")],
    idea: Annotated[
        str | None, typer.Argument(metavar="[IDEA]", help="What you want in place of its options.")
    ] = None,
    draft: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The revised draft, if you have written it.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Stay paused, and have the plan or the contract revised. Only the owner can."""
    if idea is None and draft is None:
        remedy = 'Give your idea in quotes, as in: watchbill runbook revise D-... "Use tabs."'
        raise BadInput("usage", "A revision needs an idea, or a --draft.", remedy)
    text = read_text(draft) if draft else None
    with instance_alone() as instance:
        handle = lookup.by_answer(instance, decision)
        status = resumes.revise(handle, decision, idea or "The owner's own draft.")
        if text is not None:
            status = resumes.draft_revision(handle, text)
        show(status, as_json, print_status)
        if text is None:
            say_who_drives(instance, status)


@commands.command()
def finish(
    run_id: Id,
    summary: Annotated[str, typer.Option(metavar="TEXT", help="What was done.")],
    risks: Risks = None,
    as_json: Json = False,
) -> None:
    """Ask the Finish Gate, which completes the runbook or gives every reason why not."""
    request = _form(Finish, summary=summary, remaining_risks=risks)
    with _named(run_id) as handle:
        _patience()
        verdict = finishing.finish(handle, request)
    show(verdict, as_json, _print_verdict)
    if not verdict.finished:
        raise typer.Exit(1)


@commands.command()
def cancel(
    run_id: Id,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="For the report.")] = None,
    failed: Annotated[bool, typer.Option("--failed", help="Record it as failed.")] = False,
    as_json: Json = False,
) -> None:
    """End a runbook without finishing it. Only the owner can."""
    request = _form(Ending, reason=reason, failed=failed)
    with _named(run_id, anywhere=True) as handle:
        show(endings.cancel(handle, request), as_json, print_status)


@commands.command()
def release(run_id: OptionalId = None, as_json: Json = False) -> None:
    """Let the conversations of an ended runbook make changes again. Only the owner can."""
    with _named(run_id, anywhere=True) as handle:
        status = endings.release(handle)
    show(status, as_json, f"The conversations of {status.run_id} are free.")


@commands.command("forget-jobs")
def forget_jobs(run_id: Id, as_json: Json = False) -> None:
    """Stop waiting for the jobs of a host that has gone. Only the owner can."""
    with _named(run_id, anywhere=True) as handle:
        show(endings.forget_jobs(handle), as_json, print_status)


@commands.command()
def status(run_id: OptionalId = None, as_json: Json = False) -> None:
    """Say where a runbook stands and what comes next, and repair its files."""
    with _named(run_id, anywhere=True) as handle:
        show(handle.status(), as_json, print_status)


@commands.command("list")
def list_runbooks(as_json: Json = False) -> None:
    """List the runbooks of every workspace, the last changed first."""
    with instance_alone() as instance, instance.ledger.read() as tx:
        rows = [
            {
                "id": each.run_id,
                "state": each.state,
                "workspace": each.workspace,
                "title": each.title,
            }
            for each in store.listing(tx)
        ]
    headings = ["ID", "State", "Workspace", "Title"]
    cells = [list(row.values()) for row in rows]
    show(rows, as_json, lambda _: table(headings, cells, empty="No runbooks."))


@contextmanager
def _named(run_id: str | None, *, anywhere: bool = False) -> Iterator[RunbookHandle]:
    with instance_alone() as instance:
        yield lookup.by_id(instance, Path(), run_id, anywhere=anywhere)


def _form(form: type[FormT], **values: object) -> FormT:
    given = {key: value for key, value in values.items() if value is not None}
    return Source("the command line").validate(form, given)


def _pairs(option: str, values: list[str] | None) -> list[tuple[str, str]]:
    pairs = [value.partition("=") for value in values or []]
    if not all(sign for _, sign, _ in pairs):
        raise BadInput("usage", f"{option} needs an id and a text.", f'Write {option} "ID=text".')
    return [(id_, text) for id_, _, text in pairs]


def say_who_drives(instance: Instance, status: Status) -> None:
    if status.drive is None or not status.drive.is_on:
        return
    with instance.ledger.read() as tx:
        is_served = duty.current(tx).is_alive(tx.now)
    by_hand = f"Run `watchbill serve`, or `watchbill runbook drive {status.run_id}`, to go on."
    note("The daemon goes on with it." if is_served else f"No daemon is running. {by_hand}")


def _patience() -> None:
    if sys.stderr.isatty():
        note("Checking. Ctrl-C stops the checks, and records nothing.")


def print_status(status: Status) -> None:
    for path in status.repaired:
        note(f"{path} did not match the ledger, and was put right.")
    milestones = [f"{m.id} {m.state}: {one_line(m.title)}" for m in status.milestones]
    answer, drive = status.resolution, status.drive
    fields(
        [
            ("Runbook", f"{status.run_id}: {one_line(status.title)}"),
            (
                "State",
                status.state.words + (f", under {status.revision}" if status.revision else ""),
            ),
            ("Workspace", status.workspace),
            ("Milestones", "\n".join(milestones)),
            ("Checks", "\n".join(map(_check_in_words, status.verifications))),
            ("Running", "\n".join(status.jobs)),
            ("Driven", drive and _drive_in_words(drive)),
            ("Worktree", drive and drive.worktree),
            ("Branch", drive and drive.branch),
            ("Answer", answer and f"{answer.choice}: {one_line(answer.summary)}"),
            ("Last report", status.report),
        ]
    )
    if answer and answer.changed_while_paused:
        say(f"\n{meanwhile(answer.changed_while_paused)}")
    say(f"\n{status.next}")
    if status.notice:
        say(f"\n{status.notice}")


def _print_drafted(status: Status) -> None:
    say(f"Wrote {inside(status.run_id) / DRAFT}")
    say(f"To read it, approve it and start: watchbill runbook drive {status.run_id}")


def _check_in_words(proof: ProofStatus) -> str:
    return f"{proof.id} {proof.verdict}" + (f" ({proof.comparison})" if proof.comparison else "")


def _drive_in_words(drive: DriveStatus) -> str:
    now = f"; {drive.turn[:8]} is under way" if drive.turn else ""
    turns = f"{count(drive.turns, 'turn')}{' so far' if drive.is_on else ''}{now}"
    return f"by preset {drive.preset}, {turns} (watchbill history {drive.automation_id})"


def _print_verdict(verdict: Verdict) -> None:
    print_status(verdict)
    if not verdict.finished:
        say("\nNot finished:")
        for reason in verdict.reasons:
            say(f"- {reason}")
