"""Where a drive's worktree lies, and what the owner is told of it.

It lies in the runbook's own folder, which git ignores. Being below the workspace, it is under the
same guard and the same fence. It stays through pauses and crashes, until the runbook ends.
"""

import os
from dataclasses import dataclass

from watchbill.base.errors import Refused
from watchbill.changes.worktrees import Worktree, last_commit, uncommitted
from watchbill.runbooks.folder import ROOT
from watchbill.runbooks.model import messages
from watchbill.runbooks.model.runbook import Runbook, WorktreePlace
from watchbill.runbooks.operations.check_files import worktree_of
from watchbill.runbooks.operations.handle import RunbookHandle

_PLACE = ".internal/worktree"


@dataclass(frozen=True)
class Left:
    branch: str | None
    words: str


def create(handle: RunbookHandle) -> WorktreePlace:
    """Check the last commit out. That must be all there is, or work would be left behind."""
    checkout = handle.workspace
    base = last_commit(checkout, "Commit it, or leave --worktree out.")
    if changed := uncommitted(checkout, apart_from=ROOT):
        message = f"A worktree would lack what is not committed: {messages.some(changed)}."
        raise Refused("uncommitted-changes", message, "Commit that, or leave --worktree out.")
    root = checkout / handle.folder.path(_PLACE)
    if os.path.lexists(root):
        message = f"{root} is in the way of the worktree."
        raise Refused("worktree-exists", message, "Remove it with `git worktree remove`.")
    tree = Worktree.create(checkout, root, base)
    return WorktreePlace(root=str(root), workspace=str(tree.workspace), base=base)


def close(runbook: Runbook) -> Left:
    """Put the work on a branch, and only then remove the worktree."""
    tree = worktree_of(runbook)
    assert tree is not None
    if not (tree.root / ".git").exists():
        return Left(None, f"{tree.root} is no longer a worktree, so no branch was made.")
    try:
        branch = tree.leave_branch(runbook.run_id, f"{runbook.run_id}: run {runbook.key}")
        tree.remove()
    except Refused as error:
        return Left(None, f"The work is still in {tree.root}. {error.message}")
    if branch is None:
        return Left(None, "No file was changed, so there is no branch.")
    return Left(branch.name, f"The work is on the branch {branch.name}\n{branch.diffstat}")
