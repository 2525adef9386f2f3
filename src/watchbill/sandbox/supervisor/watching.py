"""What the supervisor looks after while a command runs, because no back end's rules can.

It stops a command that runs away with processes or disk space. Counting either exactly is slow, so
that is done only when the whole machine's figure has grown by enough.

A mount cannot cover a path that is missing or a link. If a protected one changes, what is there is
renamed and not deleted, since the owner may have put it there. And a mount falls away when the file
under it is replaced from outside, as an editor does on saving, so the command is then stopped.

A folder above a protected path is kept open to its owner. Closed, it would hide that path from this
watch and from the next sandbox, whose command could open it again.
"""

import os
import stat
import sys
from contextlib import suppress

from watchbill.base.supervisor import say

SET_ASIDE = ".blocked-by-watchbill"
LAST_FREE_BYTES = 256 * 1024**2
MAX_SET_ASIDE = 3
"""Or a command that went on writing a protected file would have it there most of the time."""


class Watch:
    def __init__(
        self,
        scratch: str,
        disks: list[str],
        max_processes: int,
        max_scratch_bytes: int,
        uncovered: list[str],
        covered: list[str],
        folders: list[str],
    ) -> None:
        self._modes = {folder: _mode(folder) for folder in folders}
        self._set_aside = dict.fromkeys(uncovered, 0)
        self._scratch = scratch
        self._max_processes = max_processes
        self._max_scratch_bytes = max_scratch_bytes
        self._tasks = _tasks()
        self._free = {disk: _free_bytes(disk) for disk in (scratch, *disks)}
        self._measure_below = self._free[scratch] - max_scratch_bytes
        self._links = {path: _state(path) for path in uncovered}
        self._inodes = {path: _inode(path) for path in covered if path not in self._links}
        self._overflowed = False

    @property
    def most_tasks(self) -> int:
        """For the kernel to enforce between two looks. It counts threads, and exempts root."""
        return self._tasks + 8 * self._max_processes

    def look(self) -> str | None:
        """Why the command must be stopped, if it must."""
        self._put_back()
        for path, times in self._set_aside.items():
            if times >= MAX_SET_ASIDE:
                return f"it went on writing {path}, which the sandbox protects"
        for path, inode in self._inodes.items():
            if inode and _inode(path) != inode:
                return f"{path}, which the sandbox protects, was replaced from outside"
        if self._has_too_many_processes():
            return f"it had more than {self._max_processes:,} processes"
        if self._has_too_much_scratch():
            self._overflowed = True
            return f"it used more than {self._max_scratch_bytes // 1024**2:,} MB of temporary space"
        for disk, at_first in self._free.items():
            if _free_bytes(disk) < min(LAST_FREE_BYTES, at_first // 2):
                self._overflowed = True
                return "the disk was almost full"
        return None

    def finish(self) -> None:
        """Called when none of the command's processes is left."""
        self._put_back()
        if self._overflowed:
            import shutil

            for name in ("tmp", "private/home"):
                shutil.rmtree(f"{self._scratch}/{name}", ignore_errors=True)
                with suppress(OSError):
                    os.mkdir(f"{self._scratch}/{name}")

    def _put_back(self) -> None:
        for folder, before_command in self._modes.items():
            mode = _mode(folder)
            if stat.S_ISDIR(mode) and before_command & ~mode & stat.S_IRWXU:
                open_to_owner(folder)
        for path, before in self._links.items():
            if _state(path) == before:
                continue
            link_above = _first_link(os.path.dirname(path))
            self._set_aside[path] += 1
            try:
                aside = set_aside(link_above or path)
            except OSError:
                continue
            if before and not link_above:
                with suppress(OSError):
                    os.symlink(before, path)
            say(f"'{path}': Read-only file system. What was written is in {aside}.")

    def _has_too_many_processes(self) -> bool:
        if _tasks() - self._tasks <= self._max_processes:
            return False
        import psutil

        return len(psutil.Process().children(recursive=True)) > self._max_processes

    def _has_too_much_scratch(self) -> bool:
        free = _free_bytes(self._scratch)
        if free >= self._measure_below:
            return False
        used = 0
        for folder, _, files in os.walk(self._scratch):
            for name in files:
                with suppress(OSError):
                    used += os.lstat(f"{folder}/{name}").st_blocks * 512
        self._measure_below = free - (self._max_scratch_bytes - used)
        return used > self._max_scratch_bytes


def set_aside(path: str) -> str:
    """Rename it, and return the new name."""
    aside = path + SET_ASIDE
    if os.path.lexists(aside):
        aside += f"-{os.urandom(4).hex()}"
    open_to_owner(os.path.dirname(path))
    os.rename(path, aside)
    return aside


def open_to_owner(folder: str) -> None:
    mode = _mode(folder)
    if stat.S_ISDIR(mode) and ~mode & stat.S_IRWXU:
        with suppress(OSError):
            os.chmod(folder, stat.S_IMODE(mode) | stat.S_IRWXU)


def _mode(path: str) -> int:
    try:
        return os.lstat(path).st_mode
    except OSError:
        return 0


def _state(path: str) -> str | None:
    """Where a link leads. It is empty for anything else, and None for nothing."""
    try:
        return os.readlink(path)
    except OSError:
        return "" if os.path.lexists(path) else None


def _first_link(path: str) -> str | None:
    above = os.path.dirname(path)
    if above == path:
        return None
    return _first_link(above) or (path if os.path.islink(path) else None)


def _inode(path: str) -> int | None:
    try:
        return os.lstat(path).st_ino
    except OSError:
        return None


def _tasks() -> int:
    if sys.platform == "linux":
        with open("/proc/loadavg") as load:
            return int(load.read().split()[3].partition("/")[2])
    import psutil

    return len(psutil.pids())


def _free_bytes(path: str) -> int:
    try:
        disk = os.statvfs(path)
    except OSError:
        return 0
    return disk.f_bavail * disk.f_frsize
