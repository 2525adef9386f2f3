"""Saving what an agent wrote in a worktree and no commit holds, before the worktree goes.

That is ignored files, nested repositories, changes within submodules, and stashes. Caches and
installed packages can be made again, and are not saved. No link is followed.
"""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from watchbill.base import git
from watchbill.changes.diffs import printable
from watchbill.changes.preparing.dependencies import is_environment
from watchbill.changes.trees import SUBMODULE, Tree
from watchbill.changes.work import Kept
from watchbill.changes.worktrees import Worktree

MAX_BYTES = 1024**3
SET_ASIDE = "stashes-and-other-branches.patch"

_MOST_NAMED = 200


def save(worktree: Worktree, folder: Path) -> Kept | None:
    """Move them to `folder`, the smallest first. The work must have been committed.

    What would take more room there stays on its own disk, beside where the worktree was.
    """
    room, overflow = MAX_BYTES, overflow_of(worktree.root)
    for size, path in sorted((path.lstat().st_size, path) for path in set(_find(worktree))):
        room -= size
        target = (overflow if room < 0 else folder) / path.relative_to(worktree.root)
        target.parent.mkdir(parents=True, exist_ok=True)
        path.parent.chmod(0o700)
        shutil.move(path, target)
    if worktree.set_aside.exists():
        folder.mkdir(parents=True, exist_ok=True)
        shutil.move(worktree.set_aside, folder / SET_ASIDE)
    saved = [path.relative_to(folder) for path in files_below(folder)]
    names = sorted(printable(str(name)) for name in saved if ".git" not in name.parts)
    too_large = sorted(printable(str(path.relative_to(overflow))) for path in files_below(overflow))
    if not (saved or too_large):
        return None
    return Kept(
        folder=str(folder),
        files=tuple(names[:_MOST_NAMED]),
        total=len(names),
        too_large=tuple(too_large[:_MOST_NAMED]),
        too_large_in=str(overflow) if too_large else None,
    )


def overflow_of(root: Path) -> Path:
    return root.with_name(f"{root.name}.kept")


def files_below(path: Path) -> Iterator[Path]:
    """Files and links, but for those in caches and among installed packages."""
    unread = [path]
    while unread:
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            mode = (each := unread.pop()).lstat().st_mode
            if stat.S_ISREG(mode) or stat.S_ISLNK(mode):
                yield each
            elif stat.S_ISDIR(mode) and not _is_made_again(each):
                unread += each.iterdir()


def _is_made_again(folder: Path) -> bool:
    is_cache = folder.name == "__pycache__" or os.path.lexists(folder / "CACHEDIR.TAG")
    return is_cache or folder.name == "node_modules" or is_environment(folder)


def _find(worktree: Worktree) -> Iterator[Path]:
    root, provided = worktree.root, {worktree.root / name for name in worktree.provided()}
    provided_at = worktree.beside.stat().st_mtime_ns if provided else 0
    for name in worktree.git("ls-files", "-z", "--others", "--directory").split("\0")[:-1]:
        for path in files_below(root / name):
            is_given = not provided.isdisjoint((path, *path.parents))
            if not is_given or path.lstat().st_ctime_ns > provided_at:
                yield path
    at_base = Tree(worktree.checkout, worktree.base).files
    for name, entry in Tree(worktree.checkout, worktree.git("rev-parse", "HEAD")).files.items():
        if entry.mode == SUBMODULE:
            yield from _changed_in(root / name, at_base[name].id if name in at_base else None)


def _changed_in(submodule: Path, commit: str | None) -> Iterator[Path]:
    """Its own repository is the agent's to set up, so only its objects are used."""
    if submodule.resolve() != submodule:
        return
    if commit is None or not git.is_top(submodule):
        yield from files_below(submodule)
        return
    with tempfile.TemporaryDirectory() as store:
        places = {"GIT_DIR": store, "GIT_WORK_TREE": str(submodule)}
        hashing = f"--object-format={'sha1' if len(commit) == 40 else 'sha256'}"
        git.run(Path(store), "init", "--quiet", "--bare", "--template=", hashing)
        Path(store, "objects/info/alternates").write_bytes(bytes(submodule / ".git/objects"))
        try:
            git.ask(submodule, "read-tree", commit, **places)
            listed = git.ask(submodule, "ls-files", "-z", "-mo", "--directory", **places)
            files = Tree(Path(store), commit).files
        except git.GitFailed:
            yield from files_below(submodule)
            return
    inner = {name: entry.id for name, entry in files.items() if entry.mode == SUBMODULE}
    for name in set(listed.split("\0")[:-1]) - inner.keys():
        if (path := submodule / name).parent.resolve() == path.parent:
            yield from files_below(path)
    for name, pinned in inner.items():
        yield from _changed_in(submodule / name, pinned)
