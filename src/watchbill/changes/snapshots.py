"""Commits of a folder that is worked on in place, in a private repository.

The folder need not be a repository, and nothing that an agent can set in one hides a file. What a
run's first snapshot leaves out, such as what git ignores, is left out of all its others, and so is
a new folder that `.gitignore` named then. Whatever else appears later counts, ignored or not. Runs
in one folder share the repository, so only what has changed since the last is read and stored.
"""

import json
import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from pathspec import GitIgnoreSpec

from watchbill.base import git
from watchbill.base.digests import derive_id
from watchbill.base.errors import Refused
from watchbill.base.files import write_file
from watchbill.base.home import Home
from watchbill.base.locks import locked
from watchbill.changes.preparing.dependencies import CACHES, is_dependency_folder, is_environment
from watchbill.changes.trees import IDENTITY, TIMELESS, Tree, commit_of, folders_above

MAX_FILES = 200_000
MAX_BYTES = 1024**3
LARGEST_FILE = 64 * 1024**2
DAYS_KEPT = 30
TOOL_CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache")

_DAY = 24 * 3600
_NEVER = (".git", ".runbook", *TOOL_CACHES)
_INSTALLERS_NOTES = (
    *(".lock", ".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml"),
    *(".pnpm-workspace-state.json", ".pnpm-workspace-state-v1.json"),
)
"""Written even by an install that finds nothing to do."""
_RAW_BYTES = "* -text -filter -ident -working-tree-encoding\n"


class TooLarge(Refused):
    def __init__(self, folder: Path) -> None:
        limits = f"{MAX_FILES:,} files or {MAX_BYTES // 1024**3} GB"
        message = f"{folder} holds more than {limits} that git does not ignore."
        remedy = 'Name its data in .gitignore, use a smaller workspace, or isolate = "worktree".'
        super().__init__("workspace-too-large", message, remedy)


class Start(NamedTuple):
    """What a run's first snapshot saw, besides what it holds."""

    at_ns: int
    left_out: list[str]
    hidden: list[str]
    private: list[str]
    """The files that only their owner may read."""
    folders: list[str]
    rules: list[str]

    def leaves_out(self) -> Callable[[str, bool], bool]:
        """By a path, and whether that is a folder."""
        listed, known, rules = set(self.left_out), set(self.folders), GitIgnoreSpec([])
        with suppress(ValueError):
            rules = GitIgnoreSpec.from_lines(self.rules)
        return lambda name, is_folder: (
            name in listed or (is_folder and name not in known and rules.match_file(f"{name}/"))
        )


@dataclass(frozen=True)
class Snapshots:
    folder: Path
    store: Path
    """Where no agent can reach."""
    notes: Path
    """The run's own file, for its `Start`."""
    is_hidden: Callable[[Path], bool] = lambda _: False
    """What the agent may not see, and so must not find in a copy."""

    @classmethod
    def of(
        cls, home: Home, folder: Path, own: Path, hides: Callable[[Path], bool] = lambda _: False
    ) -> Self:
        """`own` is a folder of the run's."""
        store = home.path / "snapshots" / derive_id(ascii(folder))
        return cls(folder, store, own / "start.json", lambda at: at == home.path or hides(at))

    def take(self) -> Tree:
        self.store.mkdir(parents=True, exist_ok=True)
        with locked(self.store / "lock"):
            start = self.start() or self._begin()
            files, left_out, private, size = [], [], [], 0
            for name, found in self._walk(self.folder, "", start.leaves_out(), start.hidden):
                if found is None:
                    left_out.append(name)
                    continue
                files.append(os.fsencode(name))
                private += [] if found.st_mode & 0o077 else [name]
                size += found.st_size
                if len(files) > MAX_FILES or size > MAX_BYTES:
                    raise TooLarge(self.folder)
            if not self.notes.exists():
                self.notes.parent.mkdir(parents=True, exist_ok=True)
                folders = {each for name in files for each in folders_above(os.fsdecode(name))}
                start = start._replace(left_out=left_out, private=private, folders=list(folders))
                if (rules := self.folder / ".gitignore").is_file():
                    start.rules.extend(rules.read_text(errors="replace").splitlines())
                write_file(self.notes, json.dumps(start))
            return self._commit(files)

    def start(self) -> Start | None:
        with suppress(FileNotFoundError):
            return Start(*json.loads(self.notes.read_bytes()))
        return None

    def left_out(self) -> list[str]:
        """The files and folders that are there now, and in no snapshot."""
        start = self.start()
        assert start is not None
        seen = self._walk(self.folder, "", start.leaves_out(), start.hidden)
        return [name for name, found in seen if found is None]

    def ignored(self) -> list[str]:
        """The files and folders that git ignores now. Some may have appeared since the start."""
        listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        listed = b"./\0"
        if git.is_inside(self.folder):
            with suppress(git.GitFailed):
                listed = git.run(self.folder, *listing)
        if listed == b"./\0":  # It is in no repository, or in one that ignores all of it.
            listed = self._git(*listing, GIT_INDEX_FILE=str(self.store / "no-index"))
        return [os.fsdecode(name).rstrip("/") for name in git.names(listed)]

    def times(self, name: str) -> Iterator[tuple[str, int]]:
        """When that file, or each in that folder, was last written. Caches in it are passed over.

        No process can set those times. No link is followed.
        """
        installed = (
            (*CACHES, *_INSTALLERS_NOTES) if is_dependency_folder(self.folder / name) else ()
        )
        unread, skipped = [name], {*TOOL_CACHES, *installed}
        while unread:
            path = unread.pop()
            with suppress(OSError):  # With strings, since there may be a million.
                status = os.lstat(f"{self.folder}/{path}")
                if stat.S_ISDIR(status.st_mode):
                    inside = os.listdir(f"{self.folder}/{path}")  # noqa: PTH208
                    unread += (f"{path}/{each}" for each in inside if each not in skipped)
                else:
                    yield path, status.st_ctime_ns

    def retain(self, name: str, before: str, after: Tree) -> None:
        both = commit_of(self.store, after.id, [before, after.commit])
        self._git("update-ref", f"refs/runs/{name}", both)

    def _walk(
        self, folder: Path, within: str, leaves_out: Callable[[str, bool], bool], hidden: list[str]
    ) -> Iterator[tuple[str, os.stat_result | None]]:
        """Each path, with None if it is left out. `hidden` grows by those that are."""
        with suppress(FileNotFoundError, PermissionError), os.scandir(folder) as entries:
            for entry in entries:
                name, path = within + entry.name, Path(entry)
                if entry.name.lower() in _NEVER or name in hidden:
                    continue
                if self.is_hidden(path):
                    hidden.append(name)
                elif leaves_out(name, entry.is_dir(follow_symlinks=False)):
                    yield name, None
                elif entry.is_dir(follow_symlinks=False):
                    is_closed = not os.access(entry, os.R_OK | os.X_OK)
                    if is_closed or entry.name == "node_modules" or is_environment(path):
                        yield name, None
                    else:
                        yield from self._walk(path, f"{name}/", leaves_out, hidden)
                elif entry.is_symlink() or entry.is_file():
                    with suppress(FileNotFoundError):
                        found = entry.stat(follow_symlinks=False)
                        is_readable = entry.is_symlink() or os.access(entry, os.R_OK)
                        yield name, found if is_readable and found.st_size <= LARGEST_FILE else None

    def _commit(self, files: list[bytes]) -> Tree:
        (self.store / "index.lock").unlink(missing_ok=True)
        if gone := git.names(self._git("ls-files", "-z")).difference(files):
            self._git("update-index", "-z", "--force-remove", "--stdin", feed=b"\0".join(gone))
        adding = ("update-index", "-z", "--add", "--remove", "--replace", "--stdin")
        self._git(*adding, feed=b"\0".join(files))
        making = ("commit-tree", "--no-gpg-sign", self._git("write-tree").decode().strip())
        return Tree(self.store, git.ask(self.store, *making, **IDENTITY, **TIMELESS))

    def _begin(self) -> Start:
        """Get the repository ready."""
        at_ns, tidied = time.time_ns(), self.store / "tidied"
        if not tidied.exists():
            git.run(self.folder, "init", "--quiet", "--bare", "--template=", str(self.store))
            (self.store / "info").mkdir(exist_ok=True)
            (self.store / "info/attributes").write_text(_RAW_BYTES)
            tidied.touch()
        elif tidied.stat().st_mtime < time.time() - _DAY:
            self._forget_old()
            tidied.touch()
        return Start(at_ns, self.ignored(), [], [], [], [])

    def _forget_old(self) -> None:
        listed = git.ask(self.store, "for-each-ref", "--format=%(committerdate:unix) %(refname)")
        dated = (line.split() for line in listed.splitlines())
        old = [ref for made, ref in dated if int(made) < time.time() - DAYS_KEPT * _DAY]
        self._git("update-ref", "--stdin", feed="".join(f"delete {r}\n" for r in old).encode())
        self._git("prune", "--expire=7.days.ago")  # A killed run's have no ref until it is rescued.

    def _git(self, *arguments: str, feed: bytes = b"", **variables: str) -> bytes:
        places = {"GIT_DIR": str(self.store), "GIT_WORK_TREE": str(self.folder)}
        return git.run(self.folder, *arguments, feed=feed, **places, **variables)
