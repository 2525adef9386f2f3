"""What a run changed in the workspace itself, and putting that back.

A file is put back only while it is just as the run left it. All are looked at before any is
written, each is replaced in one step, and one that is back already is passed over, so an undo that
was cut short can be repeated.
"""

import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from watchbill.base import git
from watchbill.base.errors import Refused
from watchbill.base.files import write_file
from watchbill.base.phrases import some
from watchbill.changes import diffs
from watchbill.changes.landing import commits
from watchbill.changes.leftovers import files_below
from watchbill.changes.snapshots import DAYS_KEPT, Snapshots, Start, TooLarge
from watchbill.changes.trees import LINK, Entry, Tree, folders_above
from watchbill.changes.work import Edits

_MOST_NAMED = 50


def record(snapshots: Snapshots, name: str, first: str, until: datetime | None) -> Edits | None:
    """A file that was written after `until` may be the owner's work, and is not counted."""
    before, start = Tree(snapshots.store, first), snapshots.start()
    assert start is not None
    try:
        after = snapshots.take()
    except TooLarge:
        return Edits(before=first, after=first, diffstat="", unrecorded=("the whole workspace",))
    left_out = {*start.left_out, *snapshots.left_out()}
    unrecorded = {each for each in left_out if _is_newer(snapshots.folder / each, start.at_ns)}
    unrecorded |= {each for each in start.left_out if not os.path.lexists(snapshots.folder / each)}
    changed = after.changed_since(before) if after.id != before.id else []
    uncounted = {
        path
        for path in changed
        if not left_out.isdisjoint([path, *folders_above(path)])
        or (until and _is_newer(snapshots.folder / path, int(until.timestamp() * 1e9)))
    }
    if uncounted:
        after = after.but({path: before.files.get(path) for path in uncounted})
    if not (changed or unrecorded):
        return None
    snapshots.retain(name, first, after)
    return Edits(
        before=first,
        after=after.commit,
        diffstat=diffs.stat(snapshots.store, first, after.commit),
        unrecorded=tuple(map(diffs.printable, sorted(unrecorded | uncounted)[:_MOST_NAMED])),
    )


def require_kept(snapshots: Snapshots, edits: Edits) -> Start:
    start = snapshots.start()
    if not (start and all(commits.find(snapshots.store, c) for c in (edits.before, edits.after))):
        message = "The snapshots of that run are gone, or are on another machine."
        raise Refused("no-snapshot", message, f"They are kept for {DAYS_KEPT} days.")
    return start


def restore(snapshots: Snapshots, edits: Edits) -> list[str]:
    """Returns the paths that are as they were before the run again."""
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
    for path in sorted(wanted, key=lambda path: wanted[path] is not None):
        if entry := wanted[path]:
            _write(top / path, entry, snapshots.store, path in start.private)
            continue
        (top / path).unlink()
        with suppress(OSError):  # It is not empty.
            for folder in folders_above(path):
                if folder and folder not in before.folders:
                    (top / folder).rmdir()
    return list(map(diffs.printable, changed))


def _is_newer(path: Path, than_ns: int) -> bool:
    with suppress(FileNotFoundError):
        return any(each.lstat().st_ctime_ns > than_ns for each in files_below(path))
    return True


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
