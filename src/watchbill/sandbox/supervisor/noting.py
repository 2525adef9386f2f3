"""Noting which files a run writes, in a log that outlasts a kill. `sandbox.writes` reads it.

Whoever is about to change a file appends `BEGUN`, with the file's mark. Once no process of the
command has it open for writing, the supervisor appends `ENDED`, with that mark and the new one. So
a change by somebody else, before or after, shows as a gap between marks.
"""

import os
import stat
import time
from contextlib import suppress

BEGUN, ENDED, BLIND, SIGHTED, HINDERED = "begun", "ended", "blind", "sighted", "hindered"
"""From `BLIND` to `SIGHTED`, files may be written unnoted. `HINDERED` is for `following`."""
ABSENT = ""
MAX_NOTES = 200_000
"""For one command, which counts as blind from then on."""

_OPENING_SECONDS = 2
"""How long a file that is still unchanged may be about to be opened."""


def mark_of(status: os.stat_result) -> str:
    """Differs once a file has been written to."""
    return f"{status.st_size} {status.st_mtime_ns}"


def mark_at(path: str) -> str:
    try:
        status = os.lstat(path)
    except OSError:
        return ABSENT
    return ABSENT if stat.S_ISDIR(status.st_mode) else mark_of(status)


def entries(data: bytes) -> list[list[str]]:
    """Each is a kind, two values and a path."""
    found = (os.fsdecode(entry).split("\t", 3) for entry in data.split(b"\0")[:-1])
    return [entry for entry in found if len(entry) == 4]


class Log:
    """Any number of processes may append."""

    def __init__(self, file: str) -> None:
        self.descriptor = os.open(file, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        self._notes = 0

    def add(self, kind: str, first: str = "", second: str = "", path: str = "") -> None:
        os.write(self.descriptor, os.fsencode(f"{kind}\t{first}\t{second}\t{path}\0"))

    def begin(self, path: str) -> None:
        if "/.git/" in path:
            return
        self._notes += 1
        if self._notes <= MAX_NOTES:
            self.add(BEGUN, mark_at(path), path=path)
        elif self._notes == MAX_NOTES + 1:
            self.add(BLIND, str(time.time_ns()))


class Endings:
    """The supervisor's part. It learns of what was begun from the log itself."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._read = os.fstat(log.descriptor).st_size
        self._begun: dict[str, tuple[str, float]] = {}
        self._times_blind = 0

    def look(self) -> None:
        self._catch_up()
        if not self._begun:
            return
        marks = {path: mark_at(path) for path in self._begun}
        in_use = _open_for_writing()
        again = self._catch_up()
        for path, mark in marks.items():
            before, at = self._begun[path]
            may_be_opening = mark == before and time.monotonic() < at + _OPENING_SECONDS
            if not (may_be_opening or path in again or path in in_use or mark != mark_at(path)):
                self._end(path, mark)

    def finish(self) -> None:
        self._catch_up()
        for path in list(self._begun):
            self._end(path, mark_at(path))
        for _ in range(self._times_blind):
            self._log.add(SIGHTED, str(time.time_ns()))

    def _end(self, path: str, mark: str) -> None:
        with suppress(OSError):  # The disk is full, and the command must still be looked after.
            self._log.add(ENDED, self._begun.pop(path)[0], mark, path)

    def _catch_up(self) -> set[str]:
        descriptor = self._log.descriptor
        data = os.pread(descriptor, os.fstat(descriptor).st_size - self._read, self._read)
        self._read += data.rfind(b"\0") + 1
        paths = set()
        for kind, mark, _, path in entries(data):
            self._times_blind += kind == BLIND
            if kind == BEGUN:
                self._begun[path] = (self._begun.get(path, (mark,))[0], time.monotonic())
                paths.add(path)
        return paths


def _open_for_writing() -> set[str]:
    import psutil

    paths = set()
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(OSError), os.scandir(f"/proc/{process.pid}/fd") as links:
            for link in links:
                with suppress(OSError):
                    if link.stat(follow_symlinks=False).st_mode & stat.S_IWUSR:
                        paths.add(os.readlink(link))
    return paths
