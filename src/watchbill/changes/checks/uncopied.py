"""What no snapshot holds, and work in place can reach: installed packages, and ignored files.

A write to one shows in a time that no process can set, and cannot be taken back. So a cache that
was written is deleted, a check file leaves the work unverified, and the check must also pass
without anything else, such as a build folder. A file that was removed is a check file, since a test
may skip itself without it, unless it is a usual product or the check makes it again.
No link is followed.
"""

import os
import re
from bisect import bisect_left
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from pathspec import GitIgnoreSpec

from watchbill.changes.checks import commands, files
from watchbill.changes.diffs import printable
from watchbill.changes.preparing.dependencies import CACHES, is_dependency_folder
from watchbill.changes.snapshots import TOOL_CACHES, Snapshots
from watchbill.changes.trees import Tree, folders_above, within

_SCRIPT = re.compile(r"[\w./-]+\.(?:sh|py|[cm]?js|rb)\b")
_PRODUCTS = re.compile(
    r"(^|/)(build|dist|out|target|bin|obj|coverage|htmlcov|tmp|\.[^/]+|[^/]+\.egg-info)/"
    r"|(\.([oad]|so|class|pyc|coverage|log|tmp|pid|sw[a-p])|~)$"
)
"""What goes when a project is cleaned, or an editor is closed."""


@dataclass
class Watch:
    """Its operations block."""

    snapshots: Snapshots
    trusted: dict[str, int]
    """When each file was last written by somebody other than the agent."""
    since_ns: int
    """No cache that is newer is trusted."""
    inputs: Sequence[str] = ()
    """Patterns for the ignored files that the owner expects to change."""
    check_files: set[str] = field(default_factory=set)
    outputs: set[str] = field(default_factory=set)
    """Ignored files and whole folders. Both sets are of what the agent had written at `look`."""
    _changed: set[str] = field(default_factory=set)
    _removed: set[str] = field(default_factory=set)
    _checked: dict[str, int] | None = None

    @classmethod
    def begin(cls, snapshots: Snapshots, trusted: dict[str, int] | None = None) -> Self:
        start = snapshots.start()
        assert start is not None
        return cls(snapshots, stamps(snapshots) if trusted is None else trusted, start.at_ns)

    def distrust(self, from_ns: int, until_ns: float, names: Collection[str] | None) -> bool:
        """Put down to the agent what was written then, within `names`. Returns whether any was."""
        self.since_ns = min(self.since_ns, from_ns)
        written = [path for path, at_ns in self.trusted.items() if from_ns < at_ns <= until_ns]
        if names is not None:
            written = [path for path in written if within(printable(path), names)]
            written += [name for name in names if self._is_still_uninstalled(name, until_ns)]
        self.trusted |= dict.fromkeys(written, 0)
        return bool(written)

    def look(self, command: str, protect: Sequence[str]) -> None:
        """Before a check."""
        _drop_caches(self.snapshots, self.since_ns)
        now, owners = stamps(self.snapshots), self._owners(protect)
        differing = {path for path, _ in now.items() ^ self.trusted.items()}
        self._changed = {
            p for p in differing if not self.snapshots.is_hidden(self.snapshots.folder / p)
        }
        self.check_files, self.outputs, self._removed = set(), set(), set()
        left_out = set(self.snapshots.left_out()) if self._changed else set()
        scripts = {os.path.normpath(word) for word in _SCRIPT.findall(command)}
        is_running_any = not commands.only_reads(command)
        for path in self._changed:
            name, chosen = within(path, left_out) or path, owners.check_file(path).include
            if chosen is None and is_running_any:
                chosen = path in scripts or self._is_check_file(path, name)
                if not chosen and path in now:
                    self.outputs.add(name)
                elif not chosen and self.trusted[path] and not _PRODUCTS.search(path):
                    self._removed.add(path)
            if chosen:
                self.check_files.add(path)

    def newly_ignored(
        self, command: str, protect: Sequence[str], base: Tree, work: Tree
    ) -> list[str]:
        """The new files that a snapshot holds, though git will not. They are check files."""
        added = sorted(work.files.keys() - base.files.keys())
        if not added or commands.only_reads(command):
            return []
        ignored, owners = set(self.snapshots.ignored()), self._owners(protect)
        found = (path for path in added if within(path, ignored))
        return [path for path in found if owners.check_file(path).include is not False]

    def backdated(self, base: Tree, work: Tree) -> list[str]:
        """The changed files that look older than an ignored file, which was made before them."""
        found, made = [], sorted(self.trusted.values())
        for name in work.changed_since(base) if made else ():
            with suppress(OSError):
                path = self.snapshots.folder / name
                claimed, real = path.stat().st_mtime_ns, path.lstat().st_ctime_ns
                if name in base.files and bisect_left(made, claimed) < bisect_left(made, real):
                    found.append(name)
        return found

    def trust_the_check(self) -> None:
        """After one. What it writes itself, as `npm ci` does, is not the agent's doing."""
        self._checked = stamps(self.snapshots)
        self.check_files |= self._removed - self._checked.keys()
        own = {path: at for path, at in self._checked.items() if path not in self._changed}
        self.trusted = own | {p: at for p, at in self.trusted.items() if p in self._changed}

    def narrow(self) -> bool:
        """Have `outputs` name only the files that are new, in place of their whole folders.

        That includes what the check made, perhaps from the agent's. Returns whether it differs.
        """
        whole, checked, start = self.outputs, self._checked or {}, self.snapshots.start()
        assert start is not None
        new = (path for path, at in checked.items() if at > start.at_ns or path in self._changed)
        self.outputs = {path for path in new if within(path, whole)}
        return self.outputs != whole

    def is_as_checked(self) -> bool:
        return self._checked == stamps(self.snapshots)

    def _is_still_uninstalled(self, name: str, until_ns: float) -> bool:
        """Whether it is gone from among the packages, and its place has been left alone since."""
        above = [self.snapshots.folder / each for each in folders_above(name)]
        if name in self.trusted or not any(map(is_dependency_folder, above)):
            return False
        return next(filter(Path.exists, above)).stat().st_ctime_ns <= until_ns

    def _owners(self, protect: Sequence[str]) -> GitIgnoreSpec:
        return GitIgnoreSpec.from_lines([*(f"!{each}" for each in self.inputs), *protect])

    def _is_check_file(self, path: str, name: str) -> bool:
        """Builds copy tests and settings, so in a folder a file's own name does not count."""
        if path == name and files.is_read_by_a_runner(path):
            return True
        is_test = files.is_test(name + "/" * (path != name)) and _SCRIPT.fullmatch(path)
        return bool(is_test) or is_dependency_folder(self.snapshots.folder / name)


def stamps(snapshots: Snapshots, without: Collection[str] = ()) -> dict[str, int]:
    """When each file that is left out was last written, but for caches."""
    names = set(snapshots.left_out()).difference(without)
    times = (each for name in names for each in snapshots.times(name))
    return {path: at_ns for path, at_ns in times if path not in without}


def _drop_caches(snapshots: Snapshots, since_ns: int) -> None:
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
                    cached = snapshots.times(str(path.relative_to(snapshots.folder)))
                    _delete(snapshots.folder / name for name, at in cached if at > since_ns)
                else:
                    unread.append((path, is_installed or is_dependency_folder(path)))


def _folders_in(folder: Path) -> list[Path]:
    with os.scandir(folder) as entries:
        return [Path(entry) for entry in entries if entry.is_dir(follow_symlinks=False)]


def _delete(paths: Iterable[Path]) -> None:
    for path in list(paths):
        with suppress(OSError):
            path.unlink()
