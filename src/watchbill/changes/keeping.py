"""Keeping a run's work, at its end or after its process was killed.

A run has a folder in the home, which its process keeps locked. A note there says where the agent
works. It is written once that place is ready, so half a checkout is never taken for the agent's
doing, and again with what was kept before anything is removed. So whoever gets the lock of a dead
run can finish from any point, and a process that is only frozen is left alone.
"""

import math
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from watchbill.base import git
from watchbill.base.files import write_file
from watchbill.base.home import Home
from watchbill.base.locks import locked
from watchbill.base.records import Record
from watchbill.changes import in_place, leftovers
from watchbill.changes.bases import Base
from watchbill.changes.landing import commits
from watchbill.changes.snapshots import Snapshots
from watchbill.changes.trees import Tree
from watchbill.changes.work import Edits, Kept, commit_message
from watchbill.changes.worktrees import Branch, Worktree, delete_folder
from watchbill.sandbox.writes import WriteLog

_FOLDER = "work"


class Left(Record):
    base: Base | None = None
    branch: Branch | None = None
    kept: Kept | None = None
    edits: Edits | None = None

    @property
    def is_something(self) -> bool:
        return bool(self.branch or self.kept or self.edits)


class _Note(Record):
    checkout: Path
    root: Path | None = None
    """That of the worktree, if there is one."""
    base: Base | None = None
    before: str | None = None
    """The snapshot, for work in place."""
    head: str | None = None
    """The checkout's commit at that time."""
    is_ready: bool = False
    left: Left | None = None


class WorkFolder:
    """A run's own. Its operations block. Those that raise leave the work where it was."""

    def __init__(self, home: Home, run_id: str, job: str) -> None:
        self._home, self._run_id, self._job = home, run_id, job
        self._folder = folder_for(home, run_id)
        self._lock = ExitStack()
        self._is_claimed = False
        self._note: _Note | None = None

    def is_held(self) -> bool:
        """Whether an attempt that has lost its lease is still at work here."""
        try:
            with suppress(FileNotFoundError), locked(self._folder / "lock", wait=False):
                pass
        except BlockingIOError:
            return True
        return False

    def claim(self, last_seen: datetime | None = None) -> Left:
        """Take the folder, and finish for a process that died. Raises `BlockingIOError`."""
        self._folder.mkdir(parents=True, exist_ok=True)
        self._lock.enter_context(locked(self._folder / "lock", wait=False))
        self._note = _note_in(self._folder)
        self._is_claimed = True
        left = self.keep("", "The run was interrupted, so this is unfinished.", until=last_seen)
        self._tidy()
        return left

    def expect_worktree(self, checkout: Path, root: Path, base: Base) -> None:
        self._write(_Note(checkout=checkout, root=root, base=base))

    def worktree_is_ready(self) -> None:
        assert self._note is not None
        self._write(self._note.but(is_ready=True))

    def snapshot_is_taken(self, snapshots: Snapshots, before: Tree) -> None:
        folder = snapshots.folder
        self._write(_Note(checkout=folder, before=before.commit, head=_head(folder), is_ready=True))

    def nothing_was_done(self) -> None:
        if self._note:
            self._write(self._note.but(is_ready=False))

    def keep(self, account: str, outcome: str | None, *, until: datetime | None = None) -> Left:
        """`until` is when a run that was killed was last seen."""
        note = self._note
        if note is None or note.left:
            return note.left if note and note.left else Left()
        left = Left(base=note.base)
        if note.is_ready and note.before:
            snapshots = snapshots_of(self._home, self._run_id, note.checkout)
            writes = WriteLog.of(self._home, self._run_id).read()
            edits = in_place.record(snapshots, self._run_id, note.before, writes, until)
            if edits and (head := _head(note.checkout)) not in (None, note.head):
                edits = edits.but(commits="..".join(filter(None, [note.head, head])))
            left = Left(edits=edits)
        elif note.is_ready and (worktree := _worktree(note)):
            message = commit_message(self._job, self._run_id, account, outcome)
            left = _leave(worktree, self._job, message, self._folder).but(base=note.base)
        self._write(note.but(left=left))
        return left

    def _tidy(self) -> None:
        """A worktree stays if it holds work that is nowhere else."""
        note = self._note
        if note and note.is_ready and note.left is None:
            return
        if note and (worktree := _worktree(note)):
            with suppress(git.GitFailed):
                worktree.withdraw()
                worktree.remove()

    def close(self) -> None:
        """Remove the worktree. A folder that tells of nothing goes too."""
        note = self._note
        is_wanted = note and note.is_ready and (note.left is None or note.left.is_something)
        with self._lock:
            self._tidy()
            if self._is_claimed and not (is_wanted or (self._folder / "files").exists()):
                delete_folder(self._folder)

    def _write(self, note: _Note) -> None:
        write_file(self._folder / "note.json", note.model_dump_json())
        self._note = note


def _head(folder: Path) -> str | None:
    commit = commits.find(folder, "HEAD") if git.is_inside(folder) else None
    return commit and commit[:12]


def _leave(worktree: Worktree, job: str, message: str, folder: Path) -> Left:
    """Put the work on a branch, and the rest in `folder`. It can be done again after a crash."""
    worktree.take_back_git()
    branch = worktree.leave_branch(job, message)
    return Left(branch=branch, kept=leftovers.save(worktree, folder / "files"))


def folder_for(home: Home, run_id: str) -> Path:
    return home.path / _FOLDER / run_id


def snapshots_of(
    home: Home, run_id: str, workspace: Path, hides: Callable[[Path], bool] = lambda _: False
) -> Snapshots:
    return Snapshots.of(home, workspace, folder_for(home, run_id), hides)


class Span(NamedTuple):
    before: str
    after: str | None
    """None until the work of a killed run has been collected."""
    ended_ns: float


def span_in_place(home: Home, run_id: str) -> Span | None:
    """None unless it worked in place on this machine, and that is still on record."""
    folder = folder_for(home, run_id)
    note = _note_in(folder)
    if note is None or note.before is None:
        return None
    if note.left is None:
        return Span(note.before, None, math.inf)
    after = note.left.edits.after if note.left.edits else note.before
    return Span(note.before, after, (folder / "note.json").stat().st_mtime_ns)


def rescue(home: Home, run_id: str, job: str, last_seen: datetime) -> Left | None:
    """What a run left whose end nobody saw. None while its process still lives."""
    work_folder = WorkFolder(home, run_id, job)
    try:
        return work_folder.claim(last_seen)
    except BlockingIOError:
        return None
    finally:
        work_folder.close()


def prune(home: Home, before: datetime, spared: set[str]) -> None:
    for folder in home.folder(_FOLDER).iterdir():
        with suppress(OSError, ValueError), locked(folder / "lock", wait=False):
            if folder.name not in spared and folder.stat().st_mtime < before.timestamp():
                if (note := _note_in(folder)) and note.root:
                    delete_folder(leftovers.overflow_of(note.root))
                delete_folder(folder)


def _note_in(folder: Path) -> _Note | None:
    with suppress(FileNotFoundError):
        return _Note.model_validate_json((folder / "note.json").read_bytes())
    return None


def _worktree(note: _Note) -> Worktree | None:
    if note.root is None or note.base is None or not note.root.is_dir():
        return None
    return Worktree(note.checkout, note.root, note.root, note.base.commit)
