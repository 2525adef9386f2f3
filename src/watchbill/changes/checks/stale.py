"""Keeping a check in place from trusting caches and built files that an agent could have forged.

A cache is deleted. A built file may be the work itself, so it is only made to look old while a
build tool runs, which then makes it again from the sources. No link is followed.
"""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from watchbill.changes.checks.uncopied import newer
from watchbill.changes.preparing.dependencies import CACHES, is_dependency_folder
from watchbill.changes.snapshots import TOOL_CACHES, Snapshots

_GOES_BY_DATES = re.compile(r"g?make|cmake|ninja|meson|cargo|mvnw?|dotnet|rake")
_LONG_AGO_NS = 10**18  # In 2001. Some tools take a time near zero for a missing file.


def drop_caches(snapshots: Snapshots, since_ns: int) -> None:
    """What was cached since then, and all of the project's own bytecode, which is soon made."""
    unread = [(snapshots.folder, False)]
    while unread:
        folder, is_installed = unread.pop()
        with suppress(OSError):
            for path in _folders_in(folder):
                if path.name == ".git" or snapshots.is_hidden(path):
                    continue
                if path.name == "__pycache__" and not is_installed:
                    _delete(path.glob("*.pyc"))
                elif path.name in (*TOOL_CACHES, *(CACHES if is_installed else ())):
                    _delete(newer(path, since_ns))
                else:
                    unread.append((path, is_installed or is_dependency_folder(path)))


def age(snapshots: Snapshots, since_ns: int, programs: Iterable[str]) -> dict[Path, int]:
    """If one of the programs builds. Returns the times that the files had, for `put_back`."""
    times: dict[Path, int] = {}
    for name in snapshots.left_out() if any(map(_GOES_BY_DATES.fullmatch, programs)) else ():
        top = snapshots.folder / name
        for path in () if is_dependency_folder(top) else newer(top, since_ns):
            with suppress(OSError):
                times[path] = path.lstat().st_mtime_ns
                _date(path, _LONG_AGO_NS)
    return times


def put_back(times: Mapping[Path, int]) -> None:
    for path, written_ns in times.items():
        with suppress(OSError):
            if path.parent.resolve() == path.parent and path.lstat().st_mtime_ns == _LONG_AGO_NS:
                _date(path, written_ns)


def _folders_in(folder: Path) -> list[Path]:
    with os.scandir(folder) as entries:
        return [Path(entry) for entry in entries if entry.is_dir(follow_symlinks=False)]


def _delete(files: Iterable[Path]) -> None:
    for file in list(files):
        with suppress(OSError):
            file.unlink()


def _date(path: Path, written_ns: int) -> None:
    os.utime(path, ns=(path.lstat().st_atime_ns, written_ns), follow_symlinks=False)
