"""Going on from files that an agent wrote. No link is followed."""

import shutil
from pathlib import Path

from watchbill.base.errors import Refused
from watchbill.changes.landing import commits
from watchbill.changes.leftovers import SET_ASIDE, files_below
from watchbill.changes.worktrees import Worktree, delete_folder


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
