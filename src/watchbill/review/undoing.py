"""Taking back work that has landed, or that was done in place."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from watchbill.automations.engine import Engine
from watchbill.automations.runs import journal
from watchbill.automations.runs.journal import JournalLine
from watchbill.base.errors import Refused
from watchbill.base.phrases import count
from watchbill.base.records import Record
from watchbill.changes import diffs, in_place, keeping
from watchbill.changes.decisions import WorkState
from watchbill.changes.held_calls import CallState
from watchbill.changes.landing import commits
from watchbill.changes.snapshots import Snapshots
from watchbill.changes.store import Held
from watchbill.changes.work import Work, trailers
from watchbill.policy import owners
from watchbill.review import cases, lookup, publishing
from watchbill.review.cases import Case


class Undone(Record):
    run_id: str
    commit: str | None
    """The one that reverts it. None for work that was done in place."""
    files: tuple[str, ...]
    not_undone: tuple[str, ...]
    """What else the run did, or may have done, which stays."""
    saved_in: str | None = None
    """A folder with what it replaced of files that somebody else may have changed."""
    words: str


def undo(engine: Engine, work: Work, reason: str | None) -> Undone:
    with engine.instance.ledger.read() as tx:
        owners.require_paired(tx)
    with cases.opened(engine, work) as case:
        was_undone = case.held.state is WorkState.UNDONE and not case.held.progress.found_nothing
        case.catch_up()
        files = []
        if case.held.state is WorkState.LANDED or (case.work.edits and not was_undone):
            if case.work.edits:
                files = _restore(case, reason)
            elif case.work.branch:
                _revert(case, reason)
            if case.held.state is WorkState.WAITING:
                case.settle(WorkState.REJECTED, reason)
            case.settle_as_undone()
        elif was_undone or case.held.state is not WorkState.UNDONE:
            what = "was undone already" if was_undone else "has not landed"
            message = f"The work of {work.short_id} {what}."
            raise Refused("nothing-to-undo", message, case.held.decision.words)
        if move := case.held.progress.undoing:
            reverted = diffs.paths(case.repository, move.before, move.after)
            files = sorted(map(diffs.printable, reverted))
        saved = in_place.saved_in(_snapshots(case))
        return Undone(
            run_id=work.run_id,
            commit=move.after if move else None,
            files=tuple(files),
            not_undone=_not_undone(case),
            saved_in=str(saved) if saved.exists() else None,
            words=case.held.decision.words,
        )


def reject(case: Case, reason: str | None) -> None:
    """Changes in place are taken back if they can be. The rejection stands either way."""
    is_restored = False
    with suppress(Refused):
        if case.work.edits:
            _restore(case, reason)
            is_restored = True
    case.settle(WorkState.REJECTED, reason)
    if is_restored:
        case.note(not_undone=_not_undone(case))
        case.settle_as_undone()


def _not_undone(case: Case) -> tuple[str, ...]:
    with case.engine.instance.ledger.read() as tx:
        return tuple(lasting(case.held, journal.read(tx, case.work.run_id)))


def _snapshots(case: Case) -> Snapshots:
    work = case.work
    return keeping.snapshots_of(case.engine.instance.home, work.run_id, Path(work.workspace))


def _restore(case: Case, reason: str | None) -> list[str]:
    work = case.work
    assert work.edits is not None
    try:
        files = in_place.restore(_snapshots(case), work.edits)
    except OSError as error:
        message = f"A file could not be put back: {error}"
        raise Refused("files-failed", message, "Fix that, and undo it again.") from error
    case.note(reason=reason, found_nothing=bool(work.diffstat and not files))
    return files


def _revert(case: Case, reason: str | None) -> None:
    work, target = case.work, case.target
    if not case.is_here:
        raise lookup.not_here(work)
    with suppress(Refused):  # The commit is made here, so the remote need not be within reach.
        publishing.fetch_base(case)
    parts = [f'Revert "{work.title}"', reason, trailers(work.job, work.run_id)]
    message = "\n\n".join(filter(None, parts)) + "\n"
    landing = case.held.progress.landing
    if not (landing and commits.find(case.repository, landing.after)):  # It was rewritten.
        landing = case.change
    plan = target.reverting(landing, message)
    plan.require_free()
    case.note(undoing=plan.move, reason=reason)
    plan.carry_out(f"watchbill undo {work.short_id}")


def lasting(held: Held, lines: Sequence[JournalLine]) -> list[str]:
    """What else the work did, or may have done, which no undo takes back."""
    calls = [c for c in journal.tool_calls(lines, is_live=False) if c.may_have_changed]
    outward = [call.tool for call in calls if call.tool.startswith("mcp__")]
    stays = [f"{count(outward.count(tool), 'call')} to {tool}" for tool in sorted(set(outward))]
    begun = (c for c in held.calls if c.state not in (CallState.HELD, CallState.LEFT_OUT))
    stays += [f"the held call {call.number}, to {call.tool}" for call in begun]
    entries = [line.entry for line in lines]
    hosts = {each.host for each in entries if each.kind == "connection" and each.allowed}
    stays += [f"whatever it sent to {host}" for host in sorted(hosts)]
    if edits := held.work.edits:
        stays += [f"changes to {path}, of which there is no copy" for path in edits.unrecorded]
        if any(call.tool.lower() in ("shell", "bash", "exec_command") for call in calls):
            stays.append("whatever its commands did to git, or outside the workspace")
    if (push := held.progress.push) and not held.progress.pull_request:
        stays.append(f"the branch {push.branch} on {push.remote}")
    return stays
