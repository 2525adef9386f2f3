"""Check files that no snapshot holds: installed packages, and files that git ignores.

Work in place can reach them, and they cannot be put back as they were. So a change to one, which
shows in a time that no process can set, leaves the work unverified. Other ignored files do not
count, since every honest build rewrites some.
"""

import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from pathspec import GitIgnoreSpec

from watchbill.changes.checks.files import is_read_by_a_runner
from watchbill.changes.preparing import dependencies
from watchbill.changes.preparing.dependencies import CACHES, is_dependency_folder
from watchbill.changes.snapshots import Snapshots

_SCRIPT = re.compile(r"[\w./-]+\.(?:sh|py|[cm]?js|rb)\b")


def written_since(
    snapshots: Snapshots,
    since_ns: int,
    until_ns: float,
    command: str,
    protect: Sequence[str],
    *,
    may_install: bool,
) -> set[str]:
    """`may_install` is for a job with a network, where new packages can be the work itself."""
    owners = GitIgnoreSpec.from_lines(protect)
    scripts = {os.path.normpath(word) for word in _SCRIPT.findall(command)}
    found = set()
    for name in snapshots.left_out():
        top = snapshots.folder / name
        if is_dependency_folder(top):
            counts = not may_install
        else:
            counts = not top.is_dir() and (name in scripts or is_read_by_a_runner(name))
        for file in newer(top, since_ns, until_ns) if counts or protect else ():
            path = file.relative_to(snapshots.folder).as_posix()
            chosen = owners.check_file(path).include
            if chosen or (counts and chosen is None):
                found.add(path)
    return found


def stamp(snapshots: Snapshots) -> list[str]:
    """Changes with whatever a snapshot leaves out, but for caches."""
    marks = []
    for name in snapshots.left_out():
        top = snapshots.folder / name
        with suppress(OSError):
            if is_dependency_folder(top):
                marks += dependencies.stamp(snapshots.folder, [name])
            else:
                marks += (f"{path} {path.lstat().st_ctime_ns}" for path in newer(top, 0))
    return sorted(marks)


def newer(top: Path, than_ns: int, until_ns: float = math.inf) -> Iterator[Path]:
    unread = [top]
    while unread:
        path = unread.pop()
        with suppress(OSError):
            if path.is_dir() and not path.is_symlink():
                unread += (each for each in path.iterdir() if each.name not in CACHES)
            elif than_ns < path.lstat().st_ctime_ns <= until_ns and path.name != ".lock":
                yield path
