"""A tree of processes that is hard to kill, and ways to see whether it lives."""

import re
import time
from contextlib import suppress
from pathlib import Path

import psutil

TREE = (
    "touch pids;"
    "(trap '' TERM HUP; sleep 60 & echo $! >> pids);"
    "sleep 60 & echo $! >> pids;"
    "(perl -e 'use POSIX; setsid; $| = 1; print qq($$\\n); sleep 60' >> pids &);"
    "until [ $(wc -l < pids) -eq 3 ]; do sleep 0.01; done;"
    "mv pids started"
)


def started(folder, name="started"):
    """The living processes whose pids `TREE` wrote in `folder`, once it has.

    A sandbox numbers its processes anew, so they are found by that number and their folder.
    """
    give_up = time.monotonic() + 30
    while not (folder / name).exists() and time.monotonic() < give_up:
        time.sleep(0.01)
    written = (folder / name).read_text().split()
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if Path(process.cwd()).is_relative_to(folder) and _own_pid(process.pid) in written:
                found.append(process.pid)
    return found


def _own_pid(pid):
    if not psutil.LINUX:
        return str(pid)
    return re.search(r"NSpid:.*\b(\d+)\n", Path(f"/proc/{pid}/status").read_text())[1]


def survivors(pids, patience=0):
    give_up = time.monotonic() + patience
    while (alive := list(filter(_is_alive, pids))) and time.monotonic() < give_up:
        time.sleep(0.01)
    return alive


def _is_alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False
