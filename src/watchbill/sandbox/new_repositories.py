"""Repositories that a command made in the owner's folder, whose settings no rule protected.

The owner's `git status` runs what a nested repository's settings name. So when a sandbox closes,
settings beyond those that `git init` and `git clone` write are renamed, and so are hooks. A
repository is told by its content, since a `.git` file can lead to a folder of any name.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from watchbill.base import git
from watchbill.sandbox.reach import Access, Reach
from watchbill.sandbox.supervisor.watching import open_to_owner, set_aside

_HARMLESS = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode"
    r"|symlinks|autocrlf)|extensions\.(objectformat|refstorage)|user\.(name|email)"
    r"|remote\..+\.(url|fetch|tagopt)|branch\..+\.(remote|merge)|submodule\.(.+\.)?(url|active)"
)


def set_settings_aside(reach: Reach, since: float) -> list[str]:
    """Returns their new names. What has not changed since that time is the owner's."""
    renamed = []
    for folder in (each for top in reach.owners for each in _repositories(top, reach)):
        for path in (folder / "config", folder / "config.worktree", folder / "hooks"):
            with suppress(OSError):
                is_open = reach.access(path) is Access.WRITE
                if is_open and _changed_at(path) >= since and _may_run_something(path):
                    renamed.append(set_aside(str(path)))
    return renamed


def _repositories(top: Path, reach: Reach) -> Iterator[Path]:
    for folder, folders, files in os.walk(top):
        names = {name.lower() for name in (*folders, *files)}
        if {"objects", "refs"} <= names or {"head", "commondir"} <= names:
            yield Path(folder)
        for name in folders:
            below = f"{folder}/{name}"
            is_closed = not os.access(below, os.R_OK | os.X_OK)
            if is_closed and reach.access(Path(below)) is Access.WRITE:
                open_to_owner(below)


def _changed_at(path: Path) -> float:
    hooks = path.iterdir() if path.is_dir() and os.access(path, os.R_OK) else ()
    return max(each.lstat().st_ctime for each in (path.parent, path, *hooks))


def _may_run_something(path: Path) -> bool:
    if path.is_symlink() or not os.access(path, os.R_OK):
        return True
    if path.name == "hooks":
        return path.is_dir() and any(hook.suffix != ".sample" for hook in path.iterdir())
    if not path.is_file():
        return False
    try:
        keys = git.ask(Path("/"), "config", "--file", str(path), "--list", "--name-only")
    except git.GitFailed:
        return False  # The owner's git cannot read it either.
    return not all(map(_HARMLESS.fullmatch, keys.splitlines()))
