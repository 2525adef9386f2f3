"""Real trouble for a ledger: a process that holds its lock, and pages that are damaged."""

import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import psutil

from tests.support.automations import agent
from tests.support.commands import wait_until

_HOLD = """
import sqlite3, sys
connection = sqlite3.connect(sys.argv[1], timeout=60)
connection.execute("BEGIN IMMEDIATE")
print(flush=True)
sys.stdin.read()
"""


@contextmanager
def frozen_with_the_lock(file):
    command = [sys.executable, "-c", _HOLD, file]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        try:
            holder.stdout.readline()
            holder.send_signal(signal.SIGSTOP)
            wait_until(lambda: psutil.Process(holder.pid).status() == psutil.STATUS_STOPPED)
            yield holder
        finally:
            holder.kill()


def damage_table(file, name):
    """Write over the table's first page. No process may have the file open."""
    with closing(sqlite3.connect(file)) as connection:
        query = "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = ?"
        ((page, size),) = connection.execute(query, [name])
    with file.open("r+b") as pages:
        pages.seek((page - 1) * size)
        pages.write(b"\xff" * size)


def sleeping_job(**keys):
    """An automation whose command takes ten minutes."""
    return agent(context="exec sleep 600", **keys)


def sleeper_of(daemon):
    """The process of a `sleeping_job`, once it is there."""

    def found():
        try:
            below = psutil.Process(daemon.pid).children(recursive=True)
            return next((each for each in below if each.name() == "sleep"), None)
        except psutil.NoSuchProcess:
            assert daemon.poll() is None, daemon.log

    return wait_until(found, lambda: daemon.log)


def wait_for_the_end_of(process):
    def has_ended():
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(has_ended)
