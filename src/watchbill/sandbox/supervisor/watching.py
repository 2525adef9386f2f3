"""What the supervisor looks after while a command runs, because no back end's rules can.

It stops a command that runs away with processes or disk space. Counting either exactly is slow, so
that is done only when the whole machine's figure has grown by enough.

A mount falls away when the file under it is replaced from outside, as an editor does on saving, so
the command is then stopped.
"""

import os
import sys
from contextlib import suppress

LAST_FREE_BYTES = 256 * 1024**2


class Watch:
    def __init__(
        self,
        scratch: str,
        disks: list[str],
        max_processes: int,
        max_scratch_bytes: int,
        covered: list[str],
    ) -> None:
        self._scratch = scratch
        self._max_processes = max_processes
        self._max_scratch_bytes = max_scratch_bytes
        self._tasks = _tasks()
        self._free = {disk: _free_bytes(disk) for disk in (scratch, *disks)}
        self._measure_below = self._free[scratch] - max_scratch_bytes
        self._inodes = {path: _inode(path) for path in covered}
        self._overflowed = False

    @property
    def most_tasks(self) -> int:
        """For the kernel to enforce between two looks. It counts threads, and exempts root."""
        return self._tasks + 8 * self._max_processes

    def look(self) -> str | None:
        """Why the command must be stopped, if it must."""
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
        if self._overflowed:
            import shutil

            for name in ("tmp", "private/home"):
                shutil.rmtree(f"{self._scratch}/{name}", ignore_errors=True)
                with suppress(OSError):
                    os.mkdir(f"{self._scratch}/{name}")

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
