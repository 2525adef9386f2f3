"""Commits of a folder that is worked on in place, in a private repository.

The folder need not be a repository, and nothing that an agent can set in one hides a file. What
git ignored at the first snapshot is left out of all, and so is a new folder that `.gitignore`
named then. Whatever else appears later counts, ignored or not.
"""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pathspec import GitIgnoreSpec

from watchbill.base import git
from watchbill.base.errors import Refused
from watchbill.base.files import write_file
from watchbill.changes.preparing.dependencies import is_environment
from watchbill.changes.trees import Tree, commit_of, folders_above

MAX_FILES = 200_000
MAX_BYTES = 1024**3
LARGEST_FILE = 64 * 1024**2

_NEVER = (".git", ".runbook", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache")
_RAW_BYTES = "* -text -filter -ident -working-tree-encoding\n"


class TooLarge(Refused):
    def __init__(self, folder: Path) -> None:
        limits = f"{MAX_FILES:,} files or {MAX_BYTES // 1024**3} GB"
        message = f"{folder} holds more than {limits} that git does not ignore."
        super().__init__("workspace-too-large", message, "Use a smaller workspace, or a worktree.")


@dataclass(frozen=True)
class Snapshots:
    folder: Path
    store: Path
    """Where no agent can reach. One process at a time may take a snapshot."""
    is_hidden: Callable[[Path], bool] = lambda _: False
    """What the agent may not see, and so must not find in a copy."""

    def take(self) -> Tree:
        if not self._ignored_list.exists():
            self._create()
        files, size = [], 0
        for name, bytes_ in self._walk(self.folder, "", self._ignored()):
            if bytes_ is not None:
                files.append(os.fsencode(name))
                size += bytes_
                if len(files) > MAX_FILES or size > MAX_BYTES:
                    raise TooLarge(self.folder)
        (self.store / "index.lock").unlink(missing_ok=True)
        gone = git.names(self._git("ls-files", "-z")).difference(files)
        self._git("update-index", "-z", "--force-remove", "--stdin", feed=b"\0".join(gone))
        adding = ("update-index", "-z", "--add", "--remove", "--replace", "--stdin")
        self._git(*adding, feed=b"\0".join(files))
        return Tree(self.store, commit_of(self.store, self._git("write-tree").decode().strip()))

    def left_out(self) -> list[str]:
        """The files and folders that are there now, and in no snapshot."""
        return [name for name, size in self._walk(self.folder, "", self._ignored()) if size is None]

    def _walk(
        self, folder: Path, within: str, is_ignored: Callable[[str], bool]
    ) -> Iterator[tuple[str, int | None]]:
        """Each path with its size, which is None if it is left out."""
        with suppress(FileNotFoundError, PermissionError), os.scandir(folder) as entries:
            for entry in entries:
                name, path = within + entry.name, Path(entry)
                if entry.name.lower() in _NEVER or self.is_hidden(path):
                    continue
                if is_ignored(name + "/" * entry.is_dir(follow_symlinks=False)):
                    yield name, None
                elif entry.is_dir(follow_symlinks=False):
                    if entry.name == "node_modules" or is_environment(path):
                        yield name, None
                    else:
                        yield from self._walk(path, f"{name}/", is_ignored)
                elif entry.is_symlink():
                    yield name, 0
                elif entry.is_file() and os.access(entry, os.R_OK):
                    size = entry.stat().st_size
                    yield name, size if size <= LARGEST_FILE else None

    @property
    def _ignored_list(self) -> Path:
        return self.store / "ignored"

    def _ignored(self) -> Callable[[str], bool]:
        """A folder's name ends in a slash."""
        listed = set(os.fsdecode(self._ignored_list.read_bytes()).split("\0"))
        held = os.fsdecode(self._git("ls-files", "-z")).split("\0")[:-1]
        known = {f"{folder}/" for path in held for folder in folders_above(path)}
        rules = GitIgnoreSpec([])
        with suppress(OSError, ValueError):
            rules = GitIgnoreSpec.from_lines((self.store / "rules").read_text().splitlines())

        def is_ignored(name: str) -> bool:
            is_new_folder = bool(known) and name.endswith("/") and name not in known
            return name in listed or (is_new_folder and rules.match_file(name))

        return is_ignored

    def _create(self) -> None:
        git.run(self.folder, "init", "--quiet", "--bare", "--template=", str(self.store))
        (self.store / "info").mkdir(exist_ok=True)
        (self.store / "info/attributes").write_text(_RAW_BYTES)
        listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        listed = b"./\0"
        if git.is_inside(self.folder):
            with suppress(git.GitFailed):
                listed = git.run(self.folder, *listing)
        if listed == b"./\0":  # It is in no repository, or in one that ignores all of it.
            listed = self._git(*listing)
        if (self.folder / ".gitignore").is_file():
            shutil.copyfile(self.folder / ".gitignore", self.store / "rules")
        write_file(self._ignored_list, listed)

    def _git(self, *arguments: str, feed: bytes = b"") -> bytes:
        places = {"GIT_DIR": str(self.store), "GIT_WORK_TREE": str(self.folder)}
        return git.run(self.folder, *arguments, feed=feed, **places)
