"""Copying every row of a ledger from SQLite into PostgreSQL, or back.

The tables are read from the database itself, so no feature has to say what it stores. Values are
copied as they are stored, and each table is read back and compared before the commit.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from datetime import timedelta
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

import sqlalchemy as sa

from watchbill.base.errors import Refused
from watchbill.ledger.database import Ledger, Row, Tx
from watchbill.ledger.migrate import migrate

_ROWS_PER_BATCH = 200


def counts_when_new() -> dict[str, int]:
    """The rows that the migrations themselves put into each table."""
    with TemporaryDirectory() as folder:
        file = Path(folder, "ledger.db")
        with closing(Ledger(file, lock_timeout=timedelta(seconds=1))) as ledger:
            migrate(ledger)
            with ledger.read() as tx:
                return _counts(tx, _tables(tx))


def transfer(source: Tx, target: Tx, when_new: Mapping[str, int]) -> dict[str, int]:
    """Fill a migrated ledger that nothing has written to. Returns the rows of each table."""
    tables = _tables(target)
    if _counts(target, tables) != when_new:
        message = "That database holds a ledger that has been used. It was left untouched."
        raise Refused("target-in-use", message, "Give an empty database.")
    if strangers := set(sa.inspect(source.connection).get_table_names()) - when_new.keys():
        message = f"The ledger has tables that are not Watchbill's: {', '.join(sorted(strangers))}."
        raise Refused("foreign-tables", message, "Move them to another file, and try again.")
    overwrite(source, target)
    return _counts(target, tables)


def overwrite(source: Tx, target: Tx) -> None:
    """Make one ledger the same as another of its schema. In SQLite, the target must be new."""
    shared = sa.inspect(source.connection).get_table_names()
    tables = [table for table in _tables(target) if table.name in shared]
    is_sqlite = target.connection.dialect.name == "sqlite"
    if is_sqlite:
        for table in reversed(tables):
            target.execute(table.delete())
    else:  # DELETE is refused by the tables that are append-only.
        names = ", ".join(f'"{table.name}"' for table in tables)
        target.execute(sa.text(f"TRUNCATE {names}"))
    for table in tables:
        _copy(source, target, table)
        if not is_sqlite:
            _continue_serial(target, table)


def empty_out(tx: Tx) -> None:
    """Drop every table, so that a process which still has this ledger open can do nothing."""
    for table in reversed(_tables(tx)):
        table.drop(tx.connection)


def _tables(tx: Tx) -> list[sa.Table]:
    """Each comes after those that it refers to."""
    found = sa.MetaData()
    found.reflect(tx.connection)
    return found.sorted_tables


def _counts(tx: Tx, tables: Sequence[sa.Table]) -> dict[str, int]:
    return {table.name: tx.value(sa.select(sa.func.count()).select_from(table)) for table in tables}


def _copy(source: Tx, target: Tx, table: sa.Table) -> None:
    sent = 0
    for batch in _batches(source, table):
        target.insert(table, [row._asdict() for row in batch])
        sent += _digest(batch)
    stored = sum(map(_digest, _batches(target, table)))
    if sent != stored:
        message = f"The table {table.name} reads differently from its copy. Nothing was changed."
        raise Refused("copy-differs", message, "Check that the database's encoding is UTF8.")


def _batches(tx: Tx, table: sa.Table) -> Iterator[Sequence[Row]]:
    query = table.select().execution_options(yield_per=_ROWS_PER_BATCH)
    with tx.execute(query) as result:
        yield from result.partitions(_ROWS_PER_BATCH)


def _digest(rows: Sequence[Row]) -> int:
    """A sum, since the two databases need not give the rows in one order."""
    return sum(int.from_bytes(sha256(repr(tuple(row)).encode()).digest()) for row in rows)


def _continue_serial(target: Tx, table: sa.Table) -> None:
    """PostgreSQL's counter does not notice rows that bring their own numbers."""
    column = table.autoincrement_column
    if column is not None:
        sequence = sa.func.pg_get_serial_sequence(table.name, column.name)
        target.execute(sa.select(sa.func.setval(sequence, sa.func.max(column))))
