"""What a job's `setup` made, kept for as long as the files that it read stay the same.

Which files it read is seen from their times of access. A file system that keeps none counts them
all as read. What is kept never changes, and came from a base: never from an agent's commit.
"""

import os
import shutil
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Self

from watchbill.base.digests import digest_bytes
from watchbill.base.files import write_file
from watchbill.base.records import Record
from watchbill.changes.preparing.dependencies import MANIFESTS, is_dependency_folder
from watchbill.changes.trees import SUBMODULE, Tree
from watchbill.changes.worktrees import Worktree, delete_folder

_ALWAYS_READ = (*MANIFESTS, "*.lock", "*-lock.json", "*-lock.yaml", "go.sum", "Cargo.toml")
_BY_PRODUCTS = ("*.egg-info", "*.lock", "*-lock.json", "*-lock.yaml")
_ALWAYS_KEPT = 2
_UNUSED_SECONDS = 2 * 24 * 3600


class _Facts(Record):
    made_in: str
    made: tuple[str, ...]
    read: tuple[str, ...]
    """Files, and folders that were listed."""
    inputs: str


@dataclass(frozen=True)
class Kept:
    folder: Path
    facts: _Facts

    @property
    def files(self) -> Path:
        return self.folder / "files"

    @property
    def home(self) -> Path:
        """Where tools such as cargo, go and maven put their downloads."""
        return self.folder / "home"

    @property
    def is_only_dependencies(self) -> bool:
        """If so, none of it was built from the project's code."""
        paths = (self.files / name for name in self.facts.made)
        return all(is_dependency_folder(path) or _is(path.name, _BY_PRODUCTS) for path in paths)

    def suits(self, tree: Tree) -> bool:
        return self.facts.inputs == _inputs(tree, self.facts.read)


def find(shelf: Path, tree: Tree) -> Kept | None:
    for folder in _newest_first(shelf):
        with suppress(OSError, ValueError):
            kept = Kept(folder, _Facts.model_validate_json((folder / "facts.json").read_bytes()))
            if kept.suits(tree):
                os.utime(folder)
                return kept
    return None


@dataclass(frozen=True)
class Watch:
    """Over a worktree in which `setup` is about to run."""

    worktree: Worktree
    tree: Tree
    accessed: dict[str, int]

    @classmethod
    def begin(cls, worktree: Worktree, tree: Tree) -> Self:
        probe = worktree.root / ".git"
        before = _arm(probe)
        probe.read_bytes()
        is_kept = probe.stat().st_atime_ns != before
        paths = (*tree.files, *tree.folders)
        return cls(worktree, tree, {p: _arm(worktree.root / p) if is_kept else -1 for p in paths})

    def keep(self, shelf: Path, home: Path) -> Kept:
        root = self.worktree.root
        read = sorted(p for p, time_ in self.accessed.items() if _accessed(root / p) != time_)
        others = self.worktree.git("ls-files", "-z", "--others", "--directory").split("\0")[:-1]
        made = [name.rstrip("/") for name in others if "__pycache__" not in name]
        inputs = _inputs(self.tree, tuple(read))
        facts = _Facts(made_in=str(root), made=tuple(made), read=tuple(read), inputs=inputs)
        kept = Kept(shelf / uuid.uuid4().hex[:12], facts)
        kept.files.mkdir(parents=True)
        for name in made:
            (kept.files / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(root / name, kept.files / name)
        shutil.move(home, kept.home)
        write_file(kept.folder / "facts.json", facts.model_dump_json())
        _prune(shelf.parent)
        return kept


def _arm(path: Path) -> int:
    """Linux notes an access only if the last one is no later than the last change."""
    with suppress(OSError):
        status = path.lstat()
        if status.st_atime_ns > status.st_mtime_ns:
            os.utime(path, ns=(0, status.st_mtime_ns), follow_symlinks=False)
    return _accessed(path) or 0


def _accessed(path: Path) -> int | None:
    with suppress(OSError):
        return path.lstat().st_atime_ns
    return None


def _inputs(tree: Tree, read: tuple[str, ...]) -> str:
    wanted, lines = set(read), []
    for path, entry in tree.files.items():
        folder, _, name = path.rpartition("/")
        if path in wanted or entry.mode == SUBMODULE or _is(name, _ALWAYS_READ):
            lines.append(f"{path} {entry.id}")
        elif folder in wanted:
            lines.append(path)
    lines += sorted(each for each in tree.folders if each.rpartition("/")[0] in wanted)
    return digest_bytes(os.fsencode("\0".join(lines)))


def _is(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _newest_first(*shelves: Path) -> list[Path]:
    folders = (folder for shelf in shelves for folder in shelf.iterdir())
    with suppress(FileNotFoundError):  # Another run is pruning.
        return sorted(folders, key=lambda folder: folder.stat().st_mtime, reverse=True)
    return []


def _prune(project: Path) -> None:
    for folder in _newest_first(*project.iterdir())[_ALWAYS_KEPT:]:
        with suppress(FileNotFoundError):
            if folder.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                (folder / "facts.json").unlink(missing_ok=True)
                delete_folder(folder)
