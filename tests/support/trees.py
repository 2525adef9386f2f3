"""A tree of processes that is hard to kill, and ways to see whether it lives."""

import time
from contextlib import suppress

import psutil

TREE = (
    "touch pids;"
    "(trap '' TERM HUP; sleep 60 & echo $! >> pids);"
    "sleep 60 & echo $! >> pids;"
    "(perl -e 'use POSIX; setsid; $| = 1; print qq($$\\n); sleep 60' >> pids &);"
    "until [ $(wc -l < pids) -eq 3 ]; do sleep 0.01; done;"
    "mv pids started"
)


def started(folder):
    """The pids that `TREE` wrote in `folder`, once it has."""
    give_up = time.monotonic() + 30
    while not (folder / "started").exists() and time.monotonic() < give_up:
        time.sleep(0.01)
    return [int(pid) for pid in (folder / "started").read_text().split()]


def survivors(pids, patience=0):
    give_up = time.monotonic() + patience
    while (alive := list(filter(_is_alive, pids))) and time.monotonic() < give_up:
        time.sleep(0.01)
    return alive


def _is_alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False
