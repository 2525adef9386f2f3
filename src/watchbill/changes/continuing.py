"""Going on from files that an agent wrote. No link is followed, and none is run unconfined."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from watchbill.base.errors import Refused
from watchbill.base.phrases import some
from watchbill.changes import diffs
from watchbill.changes.landing import commits
from watchbill.changes.leftovers import SET_ASIDE, files_below
from watchbill.changes.worktrees import Worktree, delete_folder
from watchbill.sandbox.survey import scripts_named


def require_here(checkout: Path, commit: str, run_id: str) -> None:
    if not commits.find(checkout, commit):
        message = f"The commit of the run {run_id[:8]} is not in {checkout}."
        raise Refused("work-elsewhere", message, "If another worker ran it, fetch its branch.")


def take_files(worktree: Worktree, commit: str) -> None:
    """As changes that are not committed, so that all of the work becomes one change of the base."""
    worktree.git("read-tree", "-u", "--reset", commit)


def take_kept(worktree: Worktree, folder: Path) -> None:
    for source in files_below(folder):
        target = worktree.root / source.relative_to(folder)
        if target.parent.resolve() == target.parent and source != folder / SET_ASIDE:
            target.parent.mkdir(parents=True, exist_ok=True)
            delete_folder(target)
            shutil.copy(source, target, follow_symlinks=False)


def require_unchanged(worktree: Worktree, commands: Iterable[str]) -> None:
    """Refuse to run, outside the sandbox, a script that the work so far has changed."""
    named = (path for each in commands for path in scripts_named(each, worktree.workspace))
    root = worktree.root
    scripts = {str(path.relative_to(root)) for path in named if path.is_relative_to(root)}
    if not scripts:
        return
    if changed := scripts & diffs.paths(worktree.checkout, worktree.base, worktree.commit_so_far()):
        message = f"The agent changed {some(sorted(changed))}, which starts an MCP server."
        remedy = "That would run outside the sandbox. Read the change, and approve or reject it."
        raise Refused("server-changed", message, remedy)
