"""Transactions on the ledger.

There is one writer at a time: `BEGIN IMMEDIATE` on SQLite, an advisory lock on PostgreSQL. What a
writer reads therefore stays true until it commits, and it may read, decide and then write. The
time is read after the lock is taken, so it never runs backwards from one writer to the next. No
transaction may stay open across a model call, a subprocess or a send.
"""

import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError, IntegrityError, PendingRollbackError, ProgrammingError

from watchbill.base.clock import Clock
from watchbill.ledger import batches, holders, postgresql, queries, sqlite
from watchbill.ledger.driver import Values
from watchbill.ledger.errors import LedgerUnavailable, lost, unavailable
from watchbill.ledger.queries import Query, Select

Row = sa.Row[*tuple[Any, ...]]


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

    def put(self, table: sa.Table, row: Values) -> None:
        """Insert a row in place of any that has its primary key."""
        self.execute(table.delete().where(*(key == row[key.name] for key in table.primary_key)))
        self.insert(table, [row])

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


def fields_of(record: type, row: Row) -> dict[str, Any]:
    """The row's values for those fields of a record that are named like its columns."""
    return {name: value for name, value in row._mapping.items() if name in record.__annotations__}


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
        self._sqlite = sqlite.SqliteFile(self.file, lock_timeout) if self.file else None
        self._engine = self._sqlite.engine if self._sqlite else postgresql.connect(str(where))
        openings = sqlite.OPENINGS if self.file else postgresql.openings(lock_timeout)
        self._to_read, self._to_write = openings

    @contextmanager
    def write(self) -> Iterator[Tx]:
        if self._sqlite and self._sqlite.needs_checkpoint():
            self.checkpoint()
        with self._locked() as tx:
            yield tx

    @contextmanager
    def read(self) -> Iterator[Tx]:
        """A consistent view that blocks no writer."""
        with self._transaction(self._to_read) as tx:
            yield tx

    def checkpoint(self) -> None:
        """Move what SQLite's log holds into the file itself."""
        if self._sqlite:
            with self._locked():
                self._sqlite.checkpoint()

    def lock_holder(self) -> holders.Holder | None:
        """The other process that has SQLite's lock now."""
        holder = holders.of_lock(self._sqlite.log_index) if self._sqlite else None
        return holder if holder and holder.pid != os.getpid() else None

    def rescue(self, target: Path) -> bool:
        """After `LedgerLost`: write out what this process still has open, if that can be done."""
        return self._sqlite is not None and self._sqlite.rescue(target)

    def close(self) -> None:
        self._engine.dispose()
        if self._sqlite:
            self._sqlite.close()

    @contextmanager
    def _locked(self) -> Iterator[Tx]:
        if not self._writer.acquire(timeout=self._lock_timeout):
            raise self._locked_out("another thread holds its lock")
        try:
            with self._transaction(self._to_write) as tx:
                yield tx
        finally:
            self._writer.release()

    @contextmanager
    def _transaction(self, opening: str) -> Iterator[Tx]:
        if self._sqlite:
            self._sqlite.require_same()
        try:
            with self._engine.begin() as connection:
                connection.exec_driver_sql(opening)
                yield Tx(connection, self._now(connection))
        except DBAPIError as error:
            state = getattr(error.orig, "sqlstate", None)
            cause = str(error.orig).partition("\n")[0]
            if state == postgresql.UNDEFINED_TABLE:
                raise lost(f"the database was emptied or replaced ({cause})") from error
            is_denied = state == postgresql.INSUFFICIENT_PRIVILEGE
            if isinstance(error, IntegrityError | ProgrammingError) and not is_denied:
                raise  # A fault of the program, which trying again cannot fix.
            if getattr(error.orig, "sqlite_errorname", None) == "SQLITE_BUSY":
                raise self._locked_out(cause) from error
            raise unavailable(cause, on_server=self.file is None) from error
        except PendingRollbackError as error:  # The caller caught the cause, and went on.
            raise unavailable("its transaction was lost", on_server=self.file is None) from error

    def _locked_out(self, cause: str) -> LedgerUnavailable:
        if (holder := self.lock_holder()) is None:
            return unavailable(cause, on_server=self.file is None)
        go_on = f"Let it go on (kill -CONT {holder.pid})" if holder.is_frozen else "Wait for it"
        message = f"The ledger cannot be used: it is locked by {holder}."
        remedy = f"{go_on}, or end it (kill -KILL {holder.pid})."
        return LedgerUnavailable("ledger-unavailable", message, remedy)

    def _now(self, connection: sa.Connection) -> datetime:
        if self._clock:
            return self._clock.now()
        if self.file:
            return datetime.now(UTC)  # SQLite runs in this process, so this is its clock.
        now: datetime = connection.exec_driver_sql("SELECT clock_timestamp()").scalar_one()
        return now.astimezone(UTC)
