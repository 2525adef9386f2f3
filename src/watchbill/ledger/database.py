"""Transactions on the ledger.

There is one writer at a time: `BEGIN IMMEDIATE` on SQLite, an advisory lock on PostgreSQL. What a
writer reads therefore stays true until it commits, and it may read, decide and then write. The
time is read after the lock is taken, so it never runs backwards from one writer to the next. No
transaction may stay open across a model call, a subprocess or a send.
"""

import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError, IntegrityError, PendingRollbackError, ProgrammingError

from watchbill.base.clock import Clock
from watchbill.base.errors import BadInput, WatchbillError, missing_extra
from watchbill.ledger import batches, driver, queries
from watchbill.ledger.driver import Values
from watchbill.ledger.queries import Query, Select

Row = sa.Row[*tuple[Any, ...]]

_WRITER_LOCK = 0x7761746368  # "watch"
_INSUFFICIENT_PRIVILEGE = "42501"


class LedgerUnavailable(WatchbillError):
    """The database could not be reached, locked or written. The transaction may be tried again."""


@dataclass(frozen=True)
class Tx:
    """An open transaction. Operations take the caller's, so that many can commit as one."""

    connection: sa.Connection
    now: datetime

    def execute(
        self, statement: sa.Executable, values: Values | None = None
    ) -> sa.CursorResult[Any]:
        return self.connection.execute(statement, values)

    def rows(self, query: sa.Executable, values: Values | None = None) -> Sequence[Row]:
        return self.connection.execute(query, values).all()

    def row(self, query: sa.Executable, values: Values | None = None) -> Row | None:
        return self.connection.execute(query, values).first()

    def value(self, query: sa.Executable, values: Values | None = None) -> Any:
        return self.connection.execute(query, values).scalar()

    def rows_for(
        self, query: Select, column: sa.ColumnElement[Any], keys: Iterable[str], **values: Any
    ) -> Sequence[Row]:
        """The rows of `query` whose `column` is one of any number of `keys`."""
        values["keys"] = queries.listed(keys, self._on_sqlite)
        if not values["keys"]:
            return []
        return self.rows(queries.keyed(query, column, self._on_sqlite), values)

    def fetch(self, query: Query, **values: Any) -> Sequence[tuple[Any, ...]]:
        """Quicker than `rows`, for what each tick asks."""
        return query.run(self.connection, values)

    def insert(self, table: sa.Table, rows: Sequence[Values], /, **common: Any) -> None:
        """All the rows have the same keys, and each gets the `common` values too."""
        if not rows:
            return
        if self._on_sqlite:
            batches.insert(self.connection, table, rows, common)
        else:
            self.connection.execute(_insert(table), [{**row, **common} for row in rows])

    def each(self, statement: sa.UpdateBase, rows: Sequence[Values]) -> int:
        """Run one statement for each row of parameters, and count the rows that it changed."""
        if not rows:
            return 0
        if self._on_sqlite and batches.is_worth_preparing(statement, rows):
            return batches.write(self.connection, statement, rows)
        return self.connection.execute(statement, rows).rowcount

    def exactly(self, statement: sa.UpdateBase, rows: Sequence[Values]) -> None:
        """Like `each`, for a guarded write that was decided under this lock and so cannot miss."""
        changed = self.each(statement, rows)
        if changed != len(rows):
            raise AssertionError(f"A guarded write changed {changed} of {len(rows)} rows.")

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """If the block raises, undo its writes alone."""
        run = self.connection.exec_driver_sql  # `begin_nested` would compile SQL each time.
        run("SAVEPOINT part")
        try:
            yield
        except Exception:
            if not self.connection.invalidated:
                run("ROLLBACK TO SAVEPOINT part")
                run("RELEASE SAVEPOINT part")
            raise
        run("RELEASE SAVEPOINT part")

    @property
    def _on_sqlite(self) -> bool:
        return self.connection.dialect.name == "sqlite"


@cache
def _insert(table: sa.Table) -> sa.Insert:
    return table.insert().inline()


class Ledger:
    def __init__(
        self, where: Path | str, *, lock_timeout: timedelta, clock: Clock | None = None
    ) -> None:
        """Connect to a SQLite file or a PostgreSQL URL. `clock` replaces the database's own."""
        self.file = where if isinstance(where, Path) else None
        self._clock = clock
        self._lock_timeout = lock_timeout.total_seconds()
        # SQLite waits for its lock by polling, so threads of one process queue here instead.
        self._writer = threading.Lock()
        if isinstance(where, Path):
            self._engine = _sqlite(where, lock_timeout)
        else:
            self._engine = _postgresql(where, lock_timeout)

    @contextmanager
    def write(self) -> Iterator[Tx]:
        if not self._writer.acquire(timeout=self._lock_timeout):
            raise _unavailable("another thread holds its lock")
        lock = "BEGIN IMMEDIATE" if self.file else f"SELECT pg_advisory_xact_lock({_WRITER_LOCK})"
        try:
            with self._transaction(lock) as tx:
                yield tx
        finally:
            self._writer.release()

    @contextmanager
    def read(self) -> Iterator[Tx]:
        """A consistent view that blocks no writer."""
        snapshot = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY"
        with self._transaction("BEGIN" if self.file else snapshot) as tx:
            yield tx

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, opening: str) -> Iterator[Tx]:
        try:
            with self._engine.begin() as connection:
                connection.exec_driver_sql(opening)
                yield Tx(connection, self._now(connection))
        except DBAPIError as error:
            is_denied = getattr(error.orig, "sqlstate", None) == _INSUFFICIENT_PRIVILEGE
            if isinstance(error, IntegrityError | ProgrammingError) and not is_denied:
                raise  # A fault of the program, which trying again cannot mend.
            cause = str(error.orig).partition("\n")[0]
            raise _unavailable(cause, on_server=self.file is None) from error
        except PendingRollbackError as error:  # The caller caught the cause, and went on.
            raise _unavailable("its transaction was lost", on_server=self.file is None) from error

    def _now(self, connection: sa.Connection) -> datetime:
        if self._clock:
            return self._clock.now()
        if self.file:
            return datetime.now(UTC)  # SQLite runs in this process, so this is its clock.
        now: datetime = connection.exec_driver_sql("SELECT clock_timestamp()").scalar_one()
        return now.astimezone(UTC)


def _unavailable(cause: str, *, on_server: bool = False) -> LedgerUnavailable:
    advice = (
        "that PostgreSQL is up, that the database exists and its user owns it, and ~/.pgpass"
        if on_server
        else "free disk space and other programs that have the database open, or restore a backup"
    )
    remedy = f"Try again. If it persists, check {advice}."
    return LedgerUnavailable("ledger-unavailable", f"The ledger cannot be used: {cause}.", remedy)


def _sqlite(file: Path, lock_timeout: timedelta) -> sa.Engine:
    if not file.exists():
        try:
            _create_sqlite(file)
        except sqlite3.Error as error:
            raise _unavailable(str(error)) from error
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(file)),
        connect_args={"timeout": lock_timeout.total_seconds(), "isolation_level": None},
        max_overflow=-1,
        hide_parameters=True,
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA cache_size = -8000")  # In KiB. A busy tick outgrows the default.
        connection.execute("PRAGMA temp_store = MEMORY")  # Or each savepoint would write a file.

    @sa.event.listens_for(engine, "handle_error")
    def abandon_after_a_storage_error(context: sa.engine.ExceptionContext) -> None:
        if driver.is_storage_error(context.original_exception):
            context.is_disconnect = True

    return engine


def _create_sqlite(file: Path) -> None:
    """Make an empty, private database in WAL mode, which stays with the file.

    It is made aside and linked into place, because SQLite does not wait for its lock when it
    changes mode, and two first commands may race.
    """
    with NamedTemporaryFile(dir=file.parent) as draft, suppress(FileExistsError):
        with closing(sqlite3.connect(draft.name)) as connection:
            connection.execute("PRAGMA journal_mode = WAL")
        file.hardlink_to(draft.name)


def _postgresql(url: str, lock_timeout: timedelta) -> sa.Engine:
    invalid = BadInput(
        "invalid-database",
        "The database is not given as a PostgreSQL address.",
        'Write it as "postgresql://USER@HOST/NAME". To use SQLite, leave database unset.',
    )
    if url.strip().partition("://")[0] not in ("postgres", "postgresql"):
        raise invalid
    try:
        import psycopg
    except ImportError as error:
        raise missing_extra("postgres", "A PostgreSQL ledger") from error
    try:
        # As libpq reads it, so that it means the same to psql and to the hooks.
        given = psycopg.conninfo.conninfo_to_dict(url.strip())
    except psycopg.Error:
        raise invalid from None  # The error's own text may quote a password.
    milliseconds = int(lock_timeout / timedelta(milliseconds=1))
    # The second limit frees the lock when its holder freezes in the middle of a transaction.
    options = (
        f"{given.get('options', '')} -c lock_timeout={milliseconds}"
        f" -c idle_in_transaction_session_timeout={3 * milliseconds}"
    )
    # Without the last two, a server that vanished would be waited for during many minutes.
    defaults = {"connect_timeout": 5, "keepalives_idle": 5, "tcp_user_timeout": 15_000}
    return sa.create_engine(
        "postgresql+psycopg://",
        connect_args={**defaults, **given, "options": options, "client_encoding": "utf8"},
        pool_pre_ping=True,
        max_overflow=-1,
        hide_parameters=True,
    )
