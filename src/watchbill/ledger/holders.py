"""The processes of this machine that hold duty, or SQLite's lock."""

import os
import socket
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_ASK_THE_KERNEL = """
import fcntl, struct, sys
WRITER = 120  # The byte of the log's index that a writer locks.
with open(sys.argv[1], "rb") as file:
    if sys.platform == "darwin":
        layout, asked, place = "qqihh", (WRITER, 1, 0, fcntl.F_WRLCK, 0), 2
    else:
        layout, asked, place = "hhqqi0q", (fcntl.F_WRLCK, 0, WRITER, 1, 0), 4
    answer = fcntl.fcntl(file, fcntl.F_GETLK, struct.pack(layout, *asked))
    print(struct.unpack(layout, answer)[place])
"""
_FIRST_NAMESPACE = "pid:[4026531836]"


@dataclass(frozen=True)
class Holder:
    pid: int
    program: str
    is_frozen: bool

    def __str__(self) -> str:
        return f"process {self.pid} ({self.program}{', frozen' if self.is_frozen else ''})"


def find(pid: int) -> Holder | None:
    """None if that process has ended."""
    import psutil

    try:
        process = psutil.Process(pid)
        name, status = process.name(), process.status()
    except psutil.NoSuchProcess:
        return None
    except psutil.AccessDenied:
        return Holder(pid, "another user's", is_frozen=False)
    is_frozen = status == psutil.STATUS_STOPPED
    return None if status == psutil.STATUS_ZOMBIE else Holder(pid, name, is_frozen)


def of_lock(log_index: Path) -> Holder | None:
    """Another process has to ask, since closing that file here would drop our own locks."""
    command = [sys.executable, "-I", "-S", "-c", _ASK_THE_KERNEL, str(log_index)]
    with suppress(OSError, ValueError, subprocess.TimeoutExpired):
        pid = int(subprocess.run(command, capture_output=True, timeout=5).stdout)
        return find(pid) if pid > 0 else None
    return None


def this_machine() -> str:
    """In words. A container may share its host's name, but numbers its processes for itself."""
    with suppress(OSError):
        if (namespace := os.readlink("/proc/self/ns/pid")) != _FIRST_NAMESPACE:  # noqa: PTH115
            return f"{socket.gethostname()}, {namespace}"
    return socket.gethostname()
