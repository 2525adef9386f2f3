"""What git shows of a run's work. Looking changes nothing, so it needs no lock and no engine."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from pathlib import Path

from watchbill.base import git
from watchbill.base.errors import Refused
from watchbill.changes.decisions import WorkState
from watchbill.changes.landing import branches, commits
from watchbill.changes.landing.branches import Move
from watchbill.changes.landing.target import Target
from watchbill.changes.store import Held
from watchbill.changes.work import Work


class News(Enum):
    """What has happened to the work that the ledger does not know yet."""

    LANDED = auto()
    MERGED_BY_HAND = auto()
    TAKEN_BACK = auto()
    BRANCH_DELETED = auto()
    UNDONE = auto()


@dataclass
class Sighting:
    held: Held

    @property
    def work(self) -> Work:
        return self.held.work

    @property
    def target(self) -> Target:
        base, push = self.work.base, self.held.progress.push
        assert base is not None
        return Target(self.repository, base.branch, push.remote if push else base.remote)

    @property
    def change(self) -> Move:
        base, branch = self.work.base, self.work.branch
        assert base is not None
        assert branch is not None
        assert branch.commit is not None
        return Move(before=base.commit, after=branch.commit)

    @cached_property
    def repository(self) -> Path:
        return git.top_of(Path(self.work.workspace))

    @property
    def is_here(self) -> bool:
        """A worker on another machine leaves its branch there."""
        return commits.find(self.repository, self.change.after) is not None

    def news(self) -> News | None:
        state, progress, branch = self.held.state, self.held.progress, self.work.branch
        if state is WorkState.LANDED:
            return News.UNDONE if self._was_made(progress.undoing) else None
        if not (state is WorkState.WAITING and branch and self.is_here):
            return None
        if self._was_made(progress.landing):
            return News.LANDED
        repository, ends = self.repository, (self.change.before, self.change.after)
        tips = self.target.tips(older_than=self.change.after, apart_from=branch.name)
        if merged := [tip for tip in tips if commits.holds(repository, tip, *ends)]:
            is_reverted = all(commits.lacks(repository, tip, *ends) for tip in merged)
            return News.TAKEN_BACK if is_reverted else News.MERGED_BY_HAND
        if progress.push or branches.tip(repository, branch.name):
            return None
        return None if branches.any_at(repository, self.change.after) else News.BRANCH_DELETED

    def _was_made(self, move: Move | None) -> bool:
        if move is None:
            return False
        tip = branches.tip(self.repository, self.target.name)
        return tip is not None and commits.includes(self.repository, tip, move.after)


def only_waits(held: Held) -> bool:
    """Whether there is surely nothing to catch up with, and nothing due."""
    try:
        return held.state is WorkState.WAITING and not (held.due_at or Sighting(held).news())
    except (Refused, OSError):
        return False
