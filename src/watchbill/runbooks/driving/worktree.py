"""A git worktree for a drive, so that the owner's checkout is never touched.

It lies in the runbook's own folder, which git ignores. Being below the workspace, it is under the
same guard and the same fence. It stays through pauses and crashes, until the runbook ends.
"""

import asyncio
import os
from dataclasses import dataclass
from pathlib import Path

from watchbill.automations.executors import worktree as isolation
from watchbill.base.errors import Refused
from watchbill.base.failures import Failed
from watchbill.runbooks.files import git
from watchbill.runbooks.folder import ROOT
from watchbill.runbooks.model import messages
from watchbill.runbooks.model.runbook import Runbook, Worktree
from watchbill.runbooks.operations.handle import RunbookHandle

_PLACE = ".internal/worktree"


@dataclass(frozen=True)
class Left:
    branch: str | None
    words: str


def create(handle: RunbookHandle) -> Worktree:
    """Check the last commit out. That must be all there is, or work would be left behind."""
    checkout = handle.workspace
    try:
        base = _ask(checkout, "rev-parse", "--verify", "HEAD")
    except Refused as error:
        message = f"{checkout} is not in a git repository with a commit."
        raise Refused("not-a-repository", message, "Commit it, or leave --worktree out.") from error
    unsaved = ("status", "--porcelain", "--untracked-files=all", "--", ".", f":(exclude){ROOT}")
    if changed := [line[3:] for line in _ask(checkout, *unsaved).splitlines()]:
        message = f"A worktree would lack what is not committed: {messages.some(changed)}."
        raise Refused("uncommitted-changes", message, "Commit that, or leave --worktree out.")
    root = checkout / handle.folder.path(_PLACE)
    if os.path.lexists(root):
        message = f"{root} is in the way of the worktree."
        raise Refused("worktree-exists", message, "Remove it with `git worktree remove`.")
    no_hooks = ("-c", f"core.hooksPath={os.devnull}")
    _ask(checkout, *no_hooks, "worktree", "add", "--detach", str(root), base)
    workspace = root / _ask(checkout, "rev-parse", "--show-prefix")
    workspace.mkdir(parents=True, exist_ok=True)
    return Worktree(root=str(root), workspace=str(workspace), base=base)


def close(runbook: Runbook) -> Left:
    """Put the work on a branch, and only then remove the worktree."""
    place = runbook.worktree
    assert place is not None
    checkout, root = Path(runbook.workspace), Path(place.root)
    if not (root / ".git").exists():  # Git would take the checkout around it for the worktree.
        return Left(None, f"{root} is no longer a worktree, so no branch was made.")
    tree = isolation.Worktree(runbook.key, checkout, root, Path(place.workspace), place.base)
    try:
        branch = asyncio.run(tree.leave_branch(runbook.run_id))
        asyncio.run(tree.remove())
    except Failed as error:
        return Left(None, f"The work is still in {place.root}. {error.failure.message}")
    if branch is None:
        return Left(None, "No file was changed, so there is no branch.")
    return Left(branch.name, f"The work is on the branch {branch.name}\n{branch.diffstat}")


def _ask(folder: Path, *arguments: str) -> str:
    return os.fsdecode(git.run(folder, *arguments)).rstrip("\n")
