"""Doing things to the ledger's files from outside: locking them, and leaving them no room."""

import errno
import fcntl
import os
import resource
import shutil
import sqlite3
import struct
import subprocess
from contextlib import closing, contextmanager, suppress

from tests.support.commands import PATIENCE

PRIVATE_NAMESPACE = ["unshare", "--user", "--map-root-user", "--mount"]

_FLOCK = struct.Struct("hhqqi")
_WAL_WRITE_LOCK = 120
"""The byte of the -shm file that SQLite locks for the length of a write transaction."""


def writer(site):
    """The process inside a write transaction, by the kernel's word.

    Closing a file drops this process's own locks on it, so no connection may be open here.
    """
    question = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, _WAL_WRITE_LOCK, 1, 0)
    try:
        with site.ledger.with_name("ledger.db-shm").open("rb") as file:
            kind, *_, pid = _FLOCK.unpack(fcntl.fcntl(file, fcntl.F_GETLK, question))
    except FileNotFoundError:
        return None
    return None if kind == fcntl.F_UNLCK else pid


def open_existing(file):
    return sqlite3.connect(f"{file.as_uri()}?mode=rw", PATIENCE, isolation_level=None, uri=True)


def connect(site):
    return closing(open_existing(site.ledger))


def query(site, statement, *values):
    with connect(site) as connection:
        return connection.execute(statement, values).fetchall()


@contextmanager
def locked(site):
    with connect(site) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


def can_mount(site):
    try:
        trial = subprocess.run([*PRIVATE_NAMESPACE, *_mount(site, 1)], capture_output=True)
    except FileNotFoundError:
        return False
    return trial.returncode == 0


def _mount(site, megabytes):
    return ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "watchbill-chaos", site.disk]


def _empty_the_wal(site):
    """SQLite reuses the space of its log, and would not notice a full disk for a long time."""
    with connect(site) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")


class SmallDisk:
    """A file system of its own. The process must be in a private mount namespace."""

    description = "a tmpfs in a private mount namespace, filled until writes fail with ENOSPC"

    def __init__(self, site, megabytes):
        subprocess.run(_mount(site, megabytes), check=True)
        self._site = site

    @contextmanager
    def full(self, pids, spare_bytes):
        _empty_the_wal(self._site)
        ballast = self._site.disk / "ballast"
        with ballast.open("wb") as file:
            while (room := self._room() - spare_bytes) > 0:
                try:
                    os.posix_fallocate(file.fileno(), ballast.stat().st_size, room)
                    break
                except OSError as error:  # A daemon took some of it meanwhile.
                    if error.errno != errno.ENOSPC:
                        raise
        yield
        ballast.unlink()

    def put_away(self):
        """Unmount it, and leave its files where they were."""
        site = self._site
        (site.disk / "ballast").unlink(missing_ok=True)
        copy = shutil.copytree(site.disk, site.folder / "copy")
        subprocess.run(["umount", "--lazy", site.disk], check=True)
        copy.replace(site.disk)

    def _room(self):
        usage = os.statvfs(self._site.disk)
        return usage.f_bavail * usage.f_frsize


class SizeLimit:
    """Stands in for a full disk where nothing can be mounted."""

    description = "a stand-in: RLIMIT_FSIZE on the daemons, so that writes fail with EFBIG"

    def __init__(self, site):
        self._site = site

    @contextmanager
    def full(self, pids, spare_bytes):
        _empty_the_wal(self._site)
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        for pid in pids:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (spare_bytes, usual[1]))
        yield
        for pid in pids:
            with suppress(ProcessLookupError):
                resource.prlimit(pid, resource.RLIMIT_FSIZE, usual)

    def put_away(self):
        pass
