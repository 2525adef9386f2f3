"""How a run's work stands with its owner."""

from collections.abc import Sequence
from enum import StrEnum

from watchbill.base.phrases import some
from watchbill.base.records import Record
from watchbill.changes.held_calls import CallState, HeldCall
from watchbill.changes.landing.branches import Move
from watchbill.changes.work import Work
from watchbill.ledger.lifecycle import Lifecycle


class WorkState(StrEnum):
    INTERRUPTED = "interrupted"
    """Nobody saw the run end, and what it left has yet to be collected."""
    WAITING = "waiting"
    LANDED = "landed"
    REJECTED = "rejected"
    UNDONE = "undone"
    DROPPED = "dropped"
    """Nobody judged it: there was nothing, its branch was deleted, or a later run did the same."""


WORK = Lifecycle(
    {
        WorkState.INTERRUPTED: {WorkState.WAITING, WorkState.LANDED, WorkState.DROPPED},
        WorkState.WAITING: {WorkState.LANDED, WorkState.REJECTED, WorkState.DROPPED},
        WorkState.LANDED: {WorkState.UNDONE},
        # Changes in place that were rejected are then taken back, unless they were edited since.
        WorkState.REJECTED: {WorkState.UNDONE},
        WorkState.DROPPED: {WorkState.UNDONE},
    }
)


_CALL_WORDS = {
    CallState.HELD: "waits",
    CallState.LEFT_OUT: "was left out",
    CallState.UNKNOWN: "is unknown: it may have been made, so it will not be made again",
    CallState.MADE: "was made",
    CallState.FAILED: "failed",
}


class Push(Record):
    remote: str
    branch: str
    is_done: bool = False


class PullRequest(Record):
    number: int
    url: str


class Progress(Record):
    """A push or a move is written down before it is tried."""

    push: Push | None = None
    pull_request: PullRequest | None = None
    problem: str | None = None
    """Why the last try at pushing, or at tidying up, failed."""
    landing: Move | None = None
    undoing: Move | None = None
    reason: str | None = None
    """Why it ended as it did."""
    not_undone: tuple[str, ...] = ()
    """What else rejected work in place did, or may have done, which stays."""
    found_nothing: bool = False
    """Whether the undo of work in place met none of it. It may come back, as from a stash."""


class Decision(Progress):
    state: WorkState
    proposal_id: str | None
    calls: tuple[HeldCall, ...] = ()
    words: str
    """What became of it, and what the owner can do next."""


def describe(work: Work, state: WorkState, progress: Progress, calls: Sequence[HeldCall]) -> str:
    lines = []
    if progress.pull_request:
        lines.append(f"Pull request: {progress.pull_request.url}")
    elif (push := progress.push) and push.is_done and state is WorkState.WAITING:
        lines.append(f"Pushed to {push.remote} as {push.branch}.")
    if progress.problem:
        lines.append(f"{progress.problem} Watchbill will try again.")
    return "\n".join([*lines, *_standing(work, state, progress), *_of_calls(work, state, calls)])


def _of_calls(work: Work, state: WorkState, calls: Sequence[HeldCall]) -> list[str]:
    lines = []
    for call in calls:
        if state is WorkState.WAITING and call.state is CallState.HELD:
            continue  # The proposal lists it.
        said = " ".join((call.result or "").split())[:200]
        lines.append(f"Call {call.number}, {call.tool}, {_CALL_WORDS[call.state]}. {said}".strip())
    if state is WorkState.LANDED and any(call.state is CallState.HELD for call in calls):
        lines.append(f"To make those that wait: watchbill approve {work.short_id} [--leave-out N]")
        lines.append(f"To leave them out: watchbill reject {work.short_id}")
    return lines


def _standing(work: Work, state: WorkState, progress: Progress) -> list[str]:
    undoing = f"watchbill undo {work.short_id}"
    undo = f"To take it back: {undoing}"
    if work.calls and not (work.branch or work.edits) and state is not WorkState.WAITING:
        return [*filter(None, [progress.reason])]
    match state:
        case WorkState.INTERRUPTED:
            return ["Its work is collected once its process has ended, by `serve` or `pending`."]
        case WorkState.WAITING:
            return [work.choices]
        case WorkState.LANDED if progress.landing:
            return [*_moved(work, progress, "Merged into", progress.landing), undo]
        case WorkState.LANDED:
            return [*filter(None, [progress.reason]), undo]
        case WorkState.UNDONE if progress.undoing:
            return _moved(work, progress, "Undone on", progress.undoing)
        case WorkState.UNDONE if progress.found_nothing:
            said = "Nothing had to be put back: its files are as they were before the run."
            return [said, f"If the change comes back, as from a stash: {undoing}"]
        case WorkState.UNDONE:
            return _undone_in_place(work)
    if work.edits and state is WorkState.REJECTED:
        return [f"Rejected, but its changes could not be taken back. To see why: {undoing}"]
    if work.branch is None:
        return [f"Its changes in place stay. {undo}"] if work.edits else []
    what = "Rejected." if state is WorkState.REJECTED else progress.reason
    return [f"{what} To get the branch back: {work.recovery}"]


def _undone_in_place(work: Work) -> list[str]:
    left, unsure = (work.edits.unrecorded, work.edits.unsure) if work.edits else ((), ())
    lines = [f"Undone, but for {some(left)}, of which there is no copy." if left else "Undone."]
    if work.diffstat:
        what = "What was taken back" + ", with any edit of yours during the run" * bool(unsure)
        lines.append(f"{what}: watchbill result {work.short_id} --diff")
    return lines + (work.edits.commit_words if work.edits else [])


def _moved(work: Work, progress: Progress, verb: str, move: Move) -> list[str]:
    assert work.base is not None
    name, remote = work.base.branch, progress.push.remote if progress.push else work.base.remote
    unpushed = [f"Pushing it is left to you: git push {remote} {name}"] if remote else []
    return [f"{verb} {name}, as {move.after[:12]}.", *unpushed]
