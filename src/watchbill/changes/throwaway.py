"""A copy of a workspace for a dry run, in which nothing that is done reaches the original.

It has the files that git ignores too. Dependency folders are lent, and the repository is a new one
that borrows the owner's objects. A copy is locked while in use, so the next dry run can tell those
that a killed process left.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from watchbill.base import git
from watchbill.base.errors import Refused
from watchbill.base.home import Home
from watchbill.base.locks import locked
from watchbill.changes.preparing.dependencies import Loan, is_environment
from watchbill.changes.preparing.furnishing import copy
from watchbill.changes.project import cache_folder
from watchbill.changes.snapshots import MAX_BYTES, MAX_FILES, Snapshots
from watchbill.changes.worktrees import delete_folder

_NOT_COPIED_FROM_GIT = ("objects", "worktrees", "lfs", "index.lock", "fsmonitor--daemon.ipc")


class Throwaway:
    """Its operations block."""

    def __init__(self, original: Path, home: Home, run_id: str) -> None:
        self._original = original
        self._left_out = {original / ".git", home.path, cache_folder()}
        self._folder = cache_folder("dry-runs") / run_id[:12]
        self._lock = ExitStack()
        self.workspace = self._folder / "files" / original.name
        self.borrowed: list[Path] = []
        """The owner's folders that the copy leads to, which a sandbox must be able to read."""

    @property
    def snapshots(self) -> Snapshots:
        return Snapshots(self.workspace, self._folder / "snapshots", self._folder / "start.json")

    def make(self) -> None:
        paths = list(self._within_limits(self._walk(self._original)))
        with locked(self._folder.parent / "lock"):
            self._remove_abandoned()
            self._folder.mkdir()
            self._lock.enter_context(locked(self._folder / "lock"))
        with suppress(git.GitFailed):  # Work in place needs no repository that git accepts.
            if git.is_inside(self._original):
                self._copy_repository()
        self.workspace.mkdir(parents=True, exist_ok=True)
        for path in paths:
            self._copy(path)

    def discard(self) -> None:
        with self._lock:
            delete_folder(self._folder)

    def _walk(self, folder: Path) -> Iterator[Path]:
        """Each folder comes before what it holds."""
        with suppress(FileNotFoundError, PermissionError):
            for path in list(folder.iterdir()):
                if path not in self._left_out:
                    yield path
                    if path.is_dir() and not (path.is_symlink() or _is_lent(path)):
                        yield from self._walk(path)

    def _within_limits(self, paths: Iterator[Path]) -> Iterator[Path]:
        size = 0
        for number, path in enumerate(paths):
            with suppress(FileNotFoundError):
                size += path.lstat().st_size
            if number >= MAX_FILES or size > MAX_BYTES:
                limits = f"{MAX_FILES:,} files or {MAX_BYTES // 1024**3} GB"
                message = f"A dry run copies the workspace, which holds more than {limits}."
                remedy = 'Use a smaller workspace, isolate = "worktree", or --preview.'
                raise Refused("workspace-too-large", message, remedy)
            yield path

    def _copy(self, path: Path) -> None:
        top, target = self._original, self.workspace / path.relative_to(self._original)
        with suppress(FileNotFoundError, PermissionError):
            if path.is_symlink():
                target.symlink_to(self._link(path))
            elif _is_lent(path):
                Loan(path, target, top, top, self.workspace, by_copy=False).make()
                self.borrowed.append(path)
            elif path.is_dir():
                target.mkdir()
            elif path.is_file():
                shutil.copy2(path, target)

    def _link(self, path: Path) -> Path:
        real = Path(os.path.realpath(path))
        is_inside = real.is_relative_to(self._original)
        return self.workspace / real.relative_to(self._original) if is_inside else real

    def _copy_repository(self) -> None:
        own, common = (
            (self._original / git.ask(self._original, "rev-parse", option)).resolve()
            for option in ("--git-dir", "--git-common-dir")
        )
        top = git.top_of(self._original)
        new = self._folder / "files" / top.name / ".git"
        skipped = {common / name for name in _NOT_COPIED_FROM_GIT}
        new.parent.mkdir(parents=True)
        copy(common, new, skipped.__contains__)
        for name in ("HEAD", "index"):
            (new / name).unlink(missing_ok=True)
            copy(own / name, new / name)
        (new / "objects/info").mkdir(parents=True)
        (new / "objects/info/alternates").write_bytes(bytes(common / "objects"))
        for key, value in (("core.worktree", ".."), ("core.bare", "false")):
            git.run(self._folder, "config", "--file", str(new / "config"), key, value)
        self.workspace = new.parent / self._original.relative_to(top)
        self.borrowed += [common / "objects"] if top == self._original else []

    def _remove_abandoned(self) -> None:
        for folder in filter(Path.is_dir, self._folder.parent.iterdir()):
            with suppress(OSError), locked(folder / "lock", wait=False):
                delete_folder(folder)


def _is_lent(path: Path) -> bool:
    return (path.name == "node_modules" and path.is_dir()) or is_environment(path)
