"""What a run changed in the workspace itself, and putting that back.

Only what the run wrote counts, since the owner may be at work there too. Where that cannot be
known, whatever changed at that time counts, and an undo first saves it.

A file is put back only while it is just as the run left it. All are looked at before any is
written, each is replaced in one step, and one that is back already is passed over, so an undo that
was cut short can be repeated.
"""

import os
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from enum import Enum, auto
from itertools import islice
from pathlib import Path

from watchbill.base import git
from watchbill.base.errors import Refused
from watchbill.base.files import write_file
from watchbill.base.phrases import some
from watchbill.changes import diffs
from watchbill.changes.landing import commits
from watchbill.changes.snapshots import DAYS_KEPT, Snapshots, Start, TooLarge
from watchbill.changes.trees import LINK, Entry, Tree, folders_above, within
from watchbill.changes.work import Edits
from watchbill.sandbox.supervisor.noting import mark_at
from watchbill.sandbox.writes import Writes

_MOST_NAMED = 50


class _Writer(Enum):
    RUN = auto()
    OTHER = auto()
    BOTH = auto()
    UNKNOWN = auto()


def record(
    snapshots: Snapshots, name: str, first: str, writes: Writes, until: datetime | None
) -> Edits | None:
    """What was written unseen after `until` may be the owner's work, and is only named."""
    before, start = Tree(snapshots.store, first), snapshots.start()
    assert start is not None
    try:
        after = snapshots.take()
    except TooLarge:
        return Edits(before=first, after=first, diffstat="", unrecorded=("the whole workspace",))
    left_out = {*start.left_out, *snapshots.left_out()}
    unrecorded, top = _unrecorded(snapshots, start, left_out, writes), snapshots.folder.resolve()
    differing = after.changed_since(before) if after.id != before.id else []
    writers = {path: _writer(top / path, writes, start.at_ns) for path in differing}
    changed = [path for path in differing if writers[path] is not _Writer.OTHER]
    until_ns = int(until.timestamp() * 1e9) if until else None
    uncounted = {
        path
        for path in changed
        if within(path, left_out)
        or (until_ns and writers[path] is _Writer.UNKNOWN and _is_newer(snapshots, path, until_ns))
    }
    counted = set(changed) - uncounted
    if len(counted) < len(differing):
        after = after.but({p: before.files.get(p) for p in differing if p not in counted})
    if not (changed or unrecorded):
        return None
    snapshots.retain(name, first, after)
    return Edits(
        before=first,
        after=after.commit,
        diffstat=diffs.stat(snapshots.store, first, after.commit),
        unrecorded=tuple(map(diffs.printable, sorted(unrecorded | uncounted)[:_MOST_NAMED])),
        written=_first(path for path in sorted(counted) if path in after.files),
        replaced=_first(
            (path for path in sorted(counted) if path in before.files), _MOST_NAMED + 1
        ),
        shared=tuple(diffs.printable(p) for p in sorted(counted) if writers[p] is _Writer.BOTH),
        unsure=tuple(diffs.printable(p) for p in sorted(counted) if writers[p] is _Writer.UNKNOWN),
    )


def _unrecorded(snapshots: Snapshots, start: Start, left_out: set[str], writes: Writes) -> set[str]:
    """Those of the files and folders that no snapshot holds which the run changed, or may have."""
    top = snapshots.folder.resolve()

    def holding(paths: Iterable[str]) -> set[str]:
        inside = (path.removeprefix(f"{top}/") for path in paths if path.startswith(f"{top}/"))
        return {name for path in inside if (name := within(path, left_out))}

    reached = left_out if writes.blind else holding([*writes.changes, *writes.unfinished])
    found = {name for name in reached if _is_newer(snapshots, name, start.at_ns)}
    found |= {name for name in reached & {*start.left_out} if not os.path.lexists(top / name)}
    had_files = (path for path, marks in writes.changes.items() if marks[0][0])
    return found | holding(path for path in had_files if not os.path.lexists(path))


def _writer(path: Path, writes: Writes, start_ns: int) -> _Writer:
    """Of a path that differs from the first snapshot."""
    name, mark = str(path), mark_at(str(path))
    origin = writes.lineage(name, mark)[-1] if name in writes.changes else ""
    origin_ns = int(origin.split()[1]) if origin else 0
    is_edited = start_ns <= origin_ns <= time.time_ns()
    if name in writes.unfinished:
        return _Writer.UNKNOWN
    if writes.left(name, mark) and not is_edited:
        return _Writer.RUN
    if writes.left(name, mark):
        return _Writer.UNKNOWN if writes.was_blind_at(origin_ns) else _Writer.BOTH
    if mark:
        status = path.lstat()  # By another of its names, it could have been written unseen.
        may_be_unseen = writes.was_blind_at(status.st_ctime_ns) or status.st_nlink > 1
    else:
        may_be_unseen = bool(writes.blind)
    if may_be_unseen:
        return _Writer.UNKNOWN
    return _Writer.BOTH if name in writes else _Writer.OTHER


def _first(paths: Iterable[str], most: int = _MOST_NAMED) -> tuple[str, ...]:
    return tuple(map(diffs.printable, islice(paths, most)))


def require_kept(snapshots: Snapshots, edits: Edits) -> Start:
    start = snapshots.start()
    if not (start and all(commits.find(snapshots.store, c) for c in (edits.before, edits.after))):
        message = "The snapshots of that run are gone, or are on another machine."
        raise Refused("no-snapshot", message, f"They are kept for {DAYS_KEPT} days.")
    return start


def saved_in(snapshots: Snapshots) -> Path:
    return snapshots.notes.with_name("before-undo")


def restore(snapshots: Snapshots, edits: Edits) -> list[str]:
    """Returns the paths that it put back."""
    start, top = require_kept(snapshots, edits), snapshots.folder
    before, after = Tree(snapshots.store, edits.before), Tree(snapshots.store, edits.after)
    changed, now = after.changed_since(before), snapshots.take().files
    wanted = {path: before.files.get(path) for path in changed}
    wanted = {path: entry for path, entry in wanted.items() if now.get(path) != entry}
    going = {top / path for path, entry in wanted.items() if entry is None}
    edited = [
        path
        for path, entry in wanted.items()
        if now.get(path) != after.files.get(path)
        or (entry and path not in now and _is_taken(top, path, going))
    ]
    if edited:
        message = f"Undoing it would overwrite later edits to {some(edited)}."
        raise Refused("edited-since", message, "Nothing was changed. Move those edits away first.")
    if shared := set(edits.shared).intersection(map(diffs.printable, wanted)):
        message = (
            f"Undoing it would lose edits that others made to {some(sorted(shared))} while it ran."
        )
        remedy = (
            "Nothing was changed. Save those edits, put the files back yourself, and undo again."
        )
        raise Refused("edited-since", message, remedy)
    unsure = set(edits.unsure)
    for path in (path for path in wanted if path in now and diffs.printable(path) in unsure):
        (copy := saved_in(snapshots) / path).parent.mkdir(parents=True, exist_ok=True)
        copy.unlink(missing_ok=True)
        shutil.copy2(top / path, copy, follow_symlinks=False)
    for path in sorted(wanted, key=lambda path: wanted[path] is not None):
        if entry := wanted[path]:
            _write(top / path, entry, snapshots.store, path in start.private)
            continue
        (top / path).unlink()
        with suppress(OSError):  # It is not empty.
            for folder in folders_above(path):
                if folder and folder not in before.folders:
                    (top / folder).rmdir()
    return list(map(diffs.printable, wanted))


def _is_newer(snapshots: Snapshots, name: str, than_ns: int) -> bool:
    return any(at_ns > than_ns for _, at_ns in snapshots.times(name))


def _is_taken(top: Path, name: str, going: set[Path]) -> bool:
    """Whether something that is not the run's stands where a removed file would come back."""
    for path in reversed([top / each for each in (name, *folders_above(name)) if each]):
        if path in going or not os.path.lexists(path):
            return False
        if path.is_symlink() or not path.is_dir():
            return True
    inside = (path for path in (top / name).rglob("*") if path.is_symlink() or not path.is_dir())
    return not going.issuperset(inside)


def _write(path: Path, entry: Entry, store: Path, is_private: bool) -> None:
    content = git.run(store, "cat-file", "blob", entry.id)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir() and not path.is_symlink():
        for folder, _, _ in os.walk(path, topdown=False):
            Path(folder).rmdir()
    if entry.mode == LINK or path.is_symlink():
        path.unlink(missing_ok=True)
    if entry.mode == LINK:
        path.symlink_to(os.fsdecode(content))
        return
    write_file(path, content, mode=0o600 if is_private else None)
    plain = path.stat().st_mode & 0o666
    path.chmod(plain | (plain & 0o444) >> 2 if entry.mode == "100755" else plain)
