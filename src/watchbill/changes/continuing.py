"""Going on from files that an agent wrote. No link is followed, and none is run unconfined."""

import os
import re
import shlex
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from watchbill.base.errors import Refused
from watchbill.base.phrases import some
from watchbill.changes import diffs
from watchbill.changes.landing import commits
from watchbill.changes.leftovers import SET_ASIDE, files_below
from watchbill.changes.worktrees import Worktree, delete_folder
from watchbill.sandbox.survey import scripts_named

_CODE = r".*\.(sh|bash|py|pth|[cm]?[jt]sx?|rb|p[lm]|php|so|node|wasm)"
_LAUNCHER = re.compile(r"\b(npx|npm|pnpm|yarn|bunx?|uv|poetry)\s")
_LAUNCH_SETTINGS = (
    r"(.*/)?(\.npmrc|\.yarnrc(\.yml)?|package\.json|bunfig\.toml|pyproject\.toml|uv\.(toml|lock))"
)
_PYTHON_MODULE = re.compile(r"\bpython[\d.]*\s(.*\s)?-[cm]\s")
_TOP_MODULE = r"[^/]+(/__init__)?\.(pyc?|so)"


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
    """Refuse to start, outside the sandbox, a server that could load the work so far.

    Each command begins with `cd FOLDER;`.
    """
    if not (patterns := [each for command in commands for each in _loaded_by(command, worktree)]):
        return
    loaded = re.compile("|".join(patterns), re.DOTALL | re.IGNORECASE)
    if changed := sorted(filter(loaded.fullmatch, _written(worktree))):
        message = f"The agent changed {some(changed)}, which an MCP server may load."
        remedy = "That would run outside the sandbox. Read the change, and approve or reject it."
        raise Refused("server-changed", message, remedy)


def _loaded_by(command: str, worktree: Worktree) -> Iterator[str]:
    """Patterns of paths. What a script imports cannot be known, so all code counts."""
    root = worktree.root
    for path in scripts_named(command, worktree.workspace):
        if (script := Path(os.path.normpath(path))).is_relative_to(root):
            yield from (re.escape(str(script.relative_to(root))), _CODE, _LAUNCH_SETTINGS)
    if _LAUNCHER.search(command):
        yield _LAUNCH_SETTINGS
    if _PYTHON_MODULE.search(command):  # It looks in its own folder first, even for `json`.
        folder = worktree.workspace / shlex.split(command)[1].removesuffix(";")
        if (start := Path(os.path.normpath(folder))).is_relative_to(root):
            above = "".join(f"{part}/" for part in start.relative_to(root).parts)
            yield re.escape(above) + _TOP_MODULE


def _written(worktree: Worktree) -> set[str]:
    """New files that git ignores are among them, but for those that Watchbill put there."""
    changed = diffs.paths(worktree.checkout, worktree.base, worktree.commit_so_far())
    provided = (f":(exclude,literal){name}" for name in worktree.provided())
    return {*changed, *worktree.git("ls-files", "-z", "--others", "--", ".", *provided).split("\0")}
