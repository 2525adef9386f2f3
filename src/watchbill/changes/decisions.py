"""How a run's work stands with its owner."""

from enum import StrEnum

from watchbill.base.records import Record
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
    }
)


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


class Decision(Progress):
    state: WorkState
    proposal_id: str | None
    words: str
    """What became of it, and what the owner can do next."""


def describe(work: Work, state: WorkState, progress: Progress) -> str:
    lines = []
    if progress.pull_request:
        lines.append(f"Pull request: {progress.pull_request.url}")
    elif (push := progress.push) and push.is_done and state is WorkState.WAITING:
        lines.append(f"Pushed to {push.remote} as {push.branch}.")
    if progress.problem:
        lines.append(f"{progress.problem} Watchbill will try again.")
    return "\n".join([*lines, *_standing(work, state, progress)])


def _standing(work: Work, state: WorkState, progress: Progress) -> list[str]:
    undo = f"To take it back: watchbill undo {work.short_id}"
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
        case WorkState.UNDONE:
            return ["Undone."]
    if work.branch is None:
        return []
    what = "Rejected." if state is WorkState.REJECTED else progress.reason
    return [f"{what} To get the branch back: git branch {work.branch.name} {work.ref}"]


def _moved(work: Work, progress: Progress, verb: str, move: Move) -> list[str]:
    assert work.base is not None
    name, remote = work.base.branch, progress.push.remote if progress.push else work.base.remote
    unpushed = [f"That is not pushed yet: git push {remote} {name}"] if remote else []
    return [f"{verb} {name}, as {move.after[:12]}.", *unpushed]
