"""Which files a run wrote, as opposed to those that somebody else changed meanwhile.

The file tools always say what they write. So do commands on Linux: those in a sandbox in the
owner's folder, and those of the owner's that are followed. Anything else is a blind spell, of which
only the time is known. `supervisor.noting` describes the log.
"""

import math
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from watchbill.base.home import Home
from watchbill.sandbox.supervisor import noting
from watchbill.sandbox.supervisor.noting import Log, mark_at

COARSENESS_NS = 50_000_000
"""A file's time comes from a clock that lags by a few milliseconds."""
_FOLDER = "written"


@dataclass(frozen=True)
class Writes:
    """Paths are real ones. A mark stands for one state of a file, and is `ABSENT` for none."""

    changes: Mapping[str, list[tuple[str, str]]]
    """By path, the marks before and after each write, in order."""
    unfinished: Mapping[str, str]
    """By path, the mark before a write that is under way, or whose end nobody saw."""
    blind: tuple[tuple[int, float], ...]
    """From when to when, in nanoseconds."""
    hindered: tuple[str, ...]
    """Programs that could not work as usual, because they were followed."""

    @classmethod
    def in_logs(cls, logs: Iterable["WriteLog"]) -> Self:
        changes: dict[str, list[tuple[str, str]]] = {}
        unfinished: dict[str, str] = {}
        blind: list[tuple[int, float]] = []
        hindered = []
        for log in logs:
            spells = []
            for kind, first, second, path in log.entries():
                if kind == noting.BEGUN:
                    unfinished.setdefault(path, first)
                elif kind == noting.ENDED:
                    changes.setdefault(path, []).append((first, second))
                    unfinished.pop(path, None)
                elif kind == noting.BLIND:
                    spells.append(int(first) - COARSENESS_NS)
                elif kind == noting.SIGHTED and spells:
                    blind.append((spells.pop(), int(first)))
                elif kind == noting.HINDERED:
                    hindered.append(path)
            blind += [(start, math.inf) for start in spells]
        return cls(changes, unfinished, tuple(blind), tuple(dict.fromkeys(hindered)))

    def __contains__(self, path: str) -> bool:
        return path in self.changes or path in self.unfinished

    def left(self, path: str, mark: str) -> bool:
        """Whether the run may be what left the file so."""
        return path in self.unfinished or any(mark == to for _, to in self.changes.get(path, ()))

    def lineage(self, path: str, mark: str) -> list[str]:
        """`mark`, and going back, each state from which the run alone brought the file to it."""
        marks = [mark]
        for before, after in reversed(self.changes.get(path, ())):
            if after == marks[-1] != before:
                marks.append(before)
        return marks

    def was_blind_at(self, time_ns: int) -> bool:
        return any(start <= time_ns <= end for start, end in self.blind)


@dataclass(frozen=True)
class WriteLog:
    """One run's, in the home, where no agent can reach."""

    file: Path

    @classmethod
    def of(cls, home: Home, run_id: str) -> Self:
        return cls(home.path / _FOLDER / run_id)

    def read(self) -> Writes:
        return Writes.in_logs([self])

    def entries(self) -> list[list[str]]:
        with suppress(FileNotFoundError):
            return noting.entries(self.file.read_bytes())
        return []

    def prepared(self) -> str:
        self.file.parent.mkdir(mode=0o700, exist_ok=True)
        return str(self.file)

    @contextmanager
    def opened(self) -> Iterator[Log]:
        log = Log(self.prepared())
        try:
            yield log
        finally:
            os.close(log.descriptor)

    @contextmanager
    def writing(self, path: Path) -> Iterator[None]:
        with self.opened() as log:
            log.add(noting.BEGUN, before := mark_at(str(path)), path=str(path))
            try:
                yield
            finally:
                log.add(noting.ENDED, before, mark_at(str(path)), str(path))

    @contextmanager
    def blind(self) -> Iterator[None]:
        with self.opened() as log:
            log.add(noting.BLIND, str(time.time_ns()))
            try:
                yield
            finally:
                log.add(noting.SIGHTED, str(time.time_ns()))


def left_by_runs(home: Home, paths: Iterable[Path]) -> list[Path]:
    """Those that are as some run left them. For a link, either end counts."""
    ends = {p: {os.path.realpath(p), str(p.parent.resolve() / p.name)} for p in paths}
    if not ends:
        return []
    since = min(os.lstat(end).st_ctime_ns for each in ends.values() for end in each)
    logs = []
    for file in (home.path / _FOLDER).glob("*"):
        with suppress(FileNotFoundError):
            logs += [WriteLog(file)] if file.stat().st_mtime_ns >= since - COARSENESS_NS else []
    writes = Writes.in_logs(logs)
    return [p for p, each in ends.items() if any(writes.left(end, mark_at(end)) for end in each)]


def prune(home: Home, before: float) -> None:
    for file in (home.path / _FOLDER).glob("*"):
        with suppress(FileNotFoundError):
            if file.stat().st_mtime < before:
                file.unlink()
