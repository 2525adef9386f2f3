"""A runbook as the ledger has it."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from watchbill.base.digests import derive_id
from watchbill.base.records import Record
from watchbill.policy.proposals import Proposal
from watchbill.runbooks.guard.calls import STOPPED_BY_HOST
from watchbill.runbooks.model import drafts
from watchbill.runbooks.model.contract import Contract
from watchbill.runbooks.model.drive import Drive
from watchbill.runbooks.model.evidence import Evidence, Proofs
from watchbill.runbooks.model.requests import Checkpoint
from watchbill.runbooks.model.revisions import Revision, RevisionKind, Terms
from watchbill.runbooks.model.states import State


def key_of(workspace: str, run_id: str) -> str:
    return derive_id("runbook", workspace, run_id)


class Option(Record):
    id: str
    summary: str
    terms: Terms
    kind: RevisionKind = RevisionKind.PLAN_CHANGE
    reopen: tuple[str, ...] = ()


class Decision(Record):
    id: str
    reason: str
    diff: str | None = None
    """What the agent did to the check files, if that is the reason."""
    question: str | None = None
    options: tuple[Option, ...] = ()
    recommendation: str | None = None
    subject: str | None
    """The workspace's digest at the pause, if it could be taken."""
    idea: str | None = None
    """What the owner wants in place of the options. It opens the revision draft."""
    draft: str | None = None


class FileChanges(Record):
    added: tuple[str, ...] = ()
    modified: tuple[str, ...] = ()
    deleted: tuple[str, ...] = ()
    unknown: bool = False
    """Something changed, but the earlier listing is gone, as after a move to another machine."""

    @property
    def paths(self) -> list[str]:
        return sorted(self.added + self.modified + self.deleted)

    def __bool__(self) -> bool:
        return bool(self.paths or self.unknown)


class Resolution(Record):
    decision: str
    choice: str
    summary: str
    revision: str
    asked: str = ""
    """The decision's question, or else its reason."""
    reopened: str | None = None
    changed_while_paused: FileChanges


class WorktreePlace(Record):
    root: str
    workspace: str
    """The folder in it that stands for the runbook's workspace."""
    base: str
    branch: str | None = None
    """The one that was checked out, which the work is meant for."""


class Runbook(Record):
    run_id: str
    workspace: str
    title: str
    state: State = State.DEFINING
    generation: int = 0
    """Rises with every change, so that a call which read an older one loses."""
    revision: int = 0
    challenge: str | None = None
    """The one proposal that can begin or revise it now."""
    active: str | None = None
    verified: tuple[str, ...] = ()
    decision: Decision | None = None
    resolution: Resolution | None = None
    first_subject: str | None = None
    """The workspace's digest at the start."""
    last_subject: str | None = None
    """The workspace's digest at the last milestone."""
    worktree: WorktreePlace | None = None

    @property
    def site(self) -> str:
        """Where the work is done, digested and checked."""
        return self.worktree.workspace if self.worktree else self.workspace

    @property
    def awaits_draft(self) -> bool:
        """Whether the owner has asked for a revision, and has none to decide on."""
        return bool(self.decision and self.decision.idea and not self.challenge)

    @property
    def key(self) -> str:
        return key_of(self.workspace, self.run_id)


class Report(Record):
    name: str
    headline: str
    text: str
    at: datetime
    checkpoint: Checkpoint | None = None
    answer: Resolution | None = None
    summary: str | None = None
    """The agent's, when it finished."""


@dataclass(frozen=True)
class Job:
    """Work in the background, as its host reported it, or a run that Watchbill started."""

    id: str
    label: str
    subagent: bool

    @property
    def ends_under_the_fence(self) -> bool:
        return self.subagent or self.label.endswith(STOPPED_BY_HOST)

    def __str__(self) -> str:
        return f"{'subagent' if self.subagent else 'job'} {self.id} ({self.label})"


@dataclass(frozen=True)
class RunbookDetails:
    """Everything about one runbook, read in one transaction."""

    runbook: Runbook
    revisions: list[Revision]
    proofs: Proofs
    reports: list[Report]
    jobs: list[Job]
    proposal: Proposal | None
    conversations: int
    checking: bool
    """Whether a process holds the lease, and so is running checks."""
    drive: Drive | None = None

    @property
    def is_driven(self) -> bool:
        return self.drive is not None and self.drive.is_on

    @property
    def revision(self) -> Revision:
        return self.revisions[-1]

    @property
    def contract(self) -> Contract:
        return self.revision.contract

    @property
    def background(self) -> str:
        """The prose of the last draft that was approved. A driven agent is given it."""
        written = [each.terms.draft for each in self.revisions if each.terms.draft]
        return drafts.prose_of(written[-1]) if written else ""

    @cached_property
    def latest(self) -> dict[str, Evidence]:
        """For each verification, the newest evidence that counts under the active revision."""
        return self.proofs.latest(self.runbook.revision)

    @property
    def open_milestones(self) -> list[str]:
        planned = [each.id for each in self.contract.milestones]
        return [each for each in planned if each not in self.runbook.verified]
