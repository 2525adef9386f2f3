"""The SQLite file: connecting to it, and noticing when it is no longer the one that was opened.

SQLite goes on with a file that was deleted or replaced, where nobody else sees its commits. So each
transaction first checks that the path still leads to the same database and log. A copy over the
file keeps its identity, and shows in another way: the duty token in it, which only rises, falls.

Only SQLite may open these files, since closing any descriptor drops all of this process's locks.
"""

import sqlite3
import threading
from contextlib import closing, suppress
from datetime import timedelta
from pathlib import Path
from tempfile import NamedTemporaryFile

import sqlalchemy as sa

from watchbill.base.records import Record
from watchbill.ledger import driver
from watchbill.ledger.copies import FILES_TABLE, open_database
from watchbill.ledger.errors import lost, unavailable

OPENINGS = ("BEGIN", "BEGIN IMMEDIATE")
LONGEST_LOG_BYTES = 4 * 1024 * 1024

_SETTINGS = (
    "synchronous = FULL",
    "fullfsync = ON",  # On macOS, fsync stops at the drive's own cache.
    "foreign_keys = ON",
    "cache_size = -8000",  # In KiB. A busy tick outgrows the default.
    "temp_store = MEMORY",  # Or each savepoint would write a file.
    f"journal_size_limit = {LONGEST_LOG_BYTES}",
)


def has_wal_reset_fault(version: tuple[int, ...] = sqlite3.sqlite_version_info) -> bool:
    """Whether a checkpoint that meets another connection's commit can damage the database.

    See "The WAL-Reset Bug" in sqlite.org/wal.html. With such a version, SQLite's own checkpoints
    are turned off, and ours are made under the writer's lock, where no commit can meet them.
    """
    backport = {(3, 44): (3, 44, 6), (3, 50): (3, 50, 7)}
    return version < backport.get((version[0], version[1]), (3, 51, 3))


class SqliteLibrary(Record):
    version: str
    has_wal_reset_bug: bool


def library() -> SqliteLibrary:
    return SqliteLibrary(version=sqlite3.sqlite_version, has_wal_reset_bug=has_wal_reset_fault())


class SqliteFile:
    def __init__(self, path: Path, lock_timeout: timedelta) -> None:
        if not path.exists():
            _create(path)
        self.path = path
        self.log = Path(f"{path.resolve()}-wal")
        self.log_index = Path(f"{path.resolve()}-shm")
        self._seconds = lock_timeout.total_seconds()
        self._checking = threading.Lock()
        self._kept_open: sqlite3.Connection | None = None
        """While any connection is open, SQLite itself does not delete the log."""
        self._opened: list[int | None] = []
        self._modified = self._token = -1
        url = sa.URL.create("sqlite", database=str(path))
        self.engine = sa.create_engine(
            url, creator=self._connect, max_overflow=-1, hide_parameters=True
        )

        @sa.event.listens_for(self.engine, "handle_error")
        def abandon_after_a_storage_error(context: sa.engine.ExceptionContext) -> None:
            if driver.is_storage_error(context.original_exception):
                context.is_disconnect = True

    def require_same(self) -> None:
        with self._checking:
            try:
                status = self.path.stat()
                if self._kept_open is None:
                    self._kept_open = self._connect()
                    self._opened, self._modified, self._token = self._identities(), -1, -1
            except FileNotFoundError:
                raise lost(f"{self.path} was deleted") from None
            except (OSError, sqlite3.Error) as error:
                raise unavailable(str(error)) from error
            if self._identities() != self._opened:
                raise lost(f"{self.path} or its log was deleted or replaced")
            if status.st_mtime_ns != self._modified:
                token = self._token_in_file() if status.st_size else -1
                if token < self._token:
                    raise lost(f"{self.path} was written over")
                self._modified, self._token = status.st_mtime_ns, token

    def needs_checkpoint(self) -> bool:
        with suppress(OSError):
            return has_wal_reset_fault() and self.log.stat().st_size > LONGEST_LOG_BYTES
        return False

    def checkpoint(self) -> None:
        """The caller holds the writer's lock, on another connection."""
        with suppress(sqlite3.Error):  # The log keeps it all, and the next write reports the cause.
            if self._kept_open:
                self._kept_open.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def rescue(self, target: Path) -> bool:
        """Save a ledger that is no longer at its path, and that only this process still has."""
        found, connection = self._identities(), self._kept_open
        if connection is None or found == self._opened:
            return False
        try:
            connection.execute("SELECT token FROM duty").fetchall()  # One that has moved is empty.
            target.touch(mode=0o600)
            with closing(sqlite3.connect(target)) as copy:
                connection.backup(copy)
        except (OSError, sqlite3.Error):
            target.unlink(missing_ok=True)
            return False
        if found[0] != self._opened[0] and found[1] == self._opened[1]:
            # SQLite would apply the old ledger's log to whichever file takes its place.
            self.log.unlink(missing_ok=True)
            self.log_index.unlink(missing_ok=True)
        return True

    def close(self) -> None:
        with self._checking:
            if self._kept_open:
                self._kept_open.close()
            self._kept_open = None

    def _connect(self) -> sqlite3.Connection:
        connection = open_database(self.path, timeout=self._seconds)
        try:
            for setting in _SETTINGS:
                connection.execute(f"PRAGMA {setting}").fetchall()
            if has_wal_reset_fault():
                connection.execute("PRAGMA wal_autocheckpoint = 0").fetchall()
            connection.execute("PRAGMA schema_version").fetchall()  # Reading opens the log.
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def _identities(self) -> list[int | None]:
        return [_identity(file) for file in (self.path, self.log, self.log_index)]

    def _token_in_file(self) -> int:
        """As of the last checkpoint, since this reads past the log. A backup counts as lowest."""
        with suppress(sqlite3.Error), closing(open_database(self.path, "immutable=1")) as file:
            is_backup = file.execute(f"PRAGMA table_info({FILES_TABLE})").fetchall()
            for (token,) in file.execute("SELECT token FROM duty").fetchall():
                return -1 if is_backup else int(token)
        return self._token  # It has no tables yet, or a checkpoint is writing to it.


def _identity(file: Path) -> int | None:
    try:
        return file.stat().st_ino
    except OSError:
        return None


def _create(file: Path) -> None:
    """Make an empty, private database in WAL mode, which stays with the file.

    It is made aside and linked into place, because SQLite does not wait for its lock when it
    changes mode, and two first commands may race.
    """
    with NamedTemporaryFile(dir=file.parent) as draft, suppress(FileExistsError):
        try:
            with closing(sqlite3.connect(draft.name)) as connection:
                connection.execute("PRAGMA journal_mode = WAL")
        except sqlite3.Error as error:
            raise unavailable(str(error)) from error
        file.hardlink_to(draft.name)
