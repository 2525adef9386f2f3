"""The branch that a change is meant for.

It is always moved here, and never pushed. Where a remote has it too and is ahead, the local branch
is brought up to that one by the same move.
"""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from watchbill.base import git
from watchbill.base.errors import Refused
from watchbill.changes.landing import branches, commits
from watchbill.changes.landing.branches import Move
from watchbill.changes.landing.commits import Conflict
from watchbill.changes.trees import commit_of


@dataclass(frozen=True)
class Plan:
    target: "Target"
    tip: str | None
    """Where the local branch was when this was made."""
    move: Move

    def require_free(self) -> None:
        branches.require_free(self.target.repository, self.target.name, self.tip, self.move.after)

    def carry_out(self, reason: str) -> None:
        target = self.target
        branches.advance(target.repository, target.name, self.tip, self.move.after, reason)


@dataclass(frozen=True)
class Target:
    repository: Path
    branch: str | None
    remote: str | None

    @property
    def name(self) -> str:
        if self.branch is None:
            message = "The work began at a tag or a commit, so it has no branch to go into."
            raise Refused("no-base-branch", message, "Merge it by hand, and set base to a branch.")
        return self.branch

    def tips(self, *, older_than: str, apart_from: str) -> list[str]:
        """Where a merge by hand would show.

        With the branch gone, that is the owner's checkout, unless it was made to try the change.
        """
        if found := list(dict.fromkeys(filter(None, [self._local(), self.upstream()]))):
            return found
        with suppress(git.GitFailed):
            current = git.ask(self.repository, "symbolic-ref", "HEAD")
            is_other = current != f"refs/heads/{apart_from}"
            if is_other and branches.is_older(self.repository, current, than=older_than):
                return list(filter(None, [commits.find(self.repository, current)]))
        return []

    def upstream(self) -> str | None:
        if not (self.remote and self.branch):
            return None
        return commits.find(self.repository, f"refs/remotes/{self.remote}/{self.branch}")

    def merging(self, change: Move, message: str, *, onto: str | None = None) -> Plan:
        """`message` is for a merge commit, if one is needed."""
        tip, start = (None, onto) if onto else self._start()
        if start == change.before:
            return Plan(self, tip, change)
        try:
            files = commits.applied(self.repository, change.before, change.after, start)
        except Conflict as conflict:
            words = f"The change conflicts with {self.name} in {conflict.paths}."
            remedy = "Nothing was changed. Merge its branch by hand, or reject it."
            raise Refused("conflict", words, remedy) from None
        parents = [start, change.after]
        if not commits.includes(self.repository, start, change.before):
            # The branch was rewritten, and a merge would bring the commits that it dropped back.
            parents, message = [start], commits.message_of(self.repository, change.after)
        merged = commit_of(self.repository, files, parents, message)
        return Plan(self, tip, Move(before=start, after=merged))

    def reverting(self, change: Move, message: str) -> Plan:
        tip, start = self._start()
        try:
            files = commits.applied(self.repository, change.after, change.before, start)
        except Conflict as conflict:
            words = f"Undoing it would overwrite later edits to {conflict.paths}."
            remedy = "Nothing was changed. Take it back by hand."
            raise Refused("edited-since", words, remedy) from None
        if files == commits.files_of(self.repository, start):
            words = f"{self.name} does not hold the change, so there is nothing to undo."
            raise Refused("nothing-to-undo", words, "If it was merged elsewhere, pull first.")
        reverted = commit_of(self.repository, files, [start], message)
        return Plan(self, tip, Move(before=start, after=reverted))

    def catch_up(self, reason: str) -> None:
        """Bring the local branch up to the remote's, if it is only behind."""
        tip, start = self._start()
        if tip and tip != start:
            branches.advance(self.repository, self.name, tip, start, reason)

    def _local(self) -> str | None:
        return branches.tip(self.repository, self.branch) if self.branch else None

    def _start(self) -> tuple[str | None, str]:
        local, upstream = branches.tip(self.repository, self.name), self.upstream()
        if upstream and (local is None or commits.includes(self.repository, upstream, local)):
            return local, upstream
        if local is None:
            message = f"The branch {self.name}, which the work began on, is gone."
            remedy = "Do it by hand, or give that name to the branch that took its place."
            raise Refused("no-base-branch", message, remedy)
        return local, local
