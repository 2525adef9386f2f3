"""Writing many rows to SQLite, all of which have the same keys.

Values are converted by the column, and most columns of a batch hold one value throughout: the same
instant, state or diagnostic. That value is converted once.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain, repeat
from operator import itemgetter, methodcaller
from typing import Any, TypeVar

import sqlalchemy as sa

from watchbill.ledger import driver
from watchbill.ledger.driver import Convert, Parameter, Values

W = TypeVar("W", bound=sa.UpdateBase)

_ROWS_AT_ONCE = 20
"""One size only, because the driver keeps each statement, and with it the last values passed."""


def constant(statement: W) -> W:
    """Mark a write that is built once, and so is worth preparing even for a single row."""
    return statement.execution_options(constant=True)


def is_worth_preparing(statement: sa.UpdateBase, rows: Sequence[Values]) -> bool:
    return len(rows) > 1 or "constant" in statement.get_execution_options()


def write(connection: sa.Connection, statement: sa.UpdateBase, rows: Sequence[Values]) -> int:
    """Run it for each row, and count the rows that it changed."""
    sql, parameters = driver.prepare(statement, tuple(rows[0]))
    bound = zip(*(_column(parameter, rows) for parameter in parameters), strict=True)
    changed: int = driver.call(connection, methodcaller("executemany", sql, bound)).rowcount
    return changed


def insert(
    connection: sa.Connection, table: sa.Table, rows: Sequence[Values], common: Values
) -> None:
    """Insert in order, many rows to a statement, which is passed each shared value only once."""
    shared, varying = {}, {}
    for name, convert in _converters(table, (*common, *rows[0])):
        values = [common[name]] if name in common else list(map(itemgetter(name), rows))
        if _are_alike(values):
            shared[name] = convert(values[0]) if convert else values[0]
        else:
            varying[name] = map(convert, values) if convert else values
    own = list(zip(*varying.values(), strict=True)) or [()] * len(rows)
    grouped = len(own) - len(own) % _ROWS_AT_ONCE if varying else 0
    for size, part in ((_ROWS_AT_ONCE, own[:grouped]), (1, own[grouped:])):
        if part:
            sql = _insertion(table, tuple(shared), tuple(varying), size)
            groups = (part[start : start + size] for start in range(0, len(part), size))
            bound = ([*shared.values(), *chain.from_iterable(group)] for group in groups)
            driver.call(connection, methodcaller("executemany", sql, bound))


def _column(parameter: Parameter, rows: Sequence[Values]) -> Iterable[Any]:
    if parameter.name is None:
        return repeat(parameter.bind({}), len(rows))
    values = list(map(itemgetter(parameter.name), rows))
    if parameter.convert is None:
        return values
    if _are_alike(values):
        return repeat(parameter.convert(values[0]), len(rows))
    return map(parameter.convert, values)


def _are_alike(values: list[Any]) -> bool:
    """Equal values of one column are taken to be stored alike."""
    return bool(values[0] == values[-1]) and values.count(values[0]) == len(values)


@lru_cache(maxsize=256)
def _converters(table: sa.Table, names: tuple[str, ...]) -> list[tuple[str, Convert | None]]:
    return [(name, driver.to_stored(table.c[name].type)) for name in names]


@lru_cache(maxsize=256)
def _insertion(table: sa.Table, shared: tuple[str, ...], own: tuple[str, ...], rows: int) -> str:
    quote = driver.DIALECT.identifier_preparer.quote
    into = f"INSERT INTO {quote(table.name)} ({', '.join(map(quote, shared + own))})"
    if rows == 1:
        return f"{into} VALUES {_marks(shared + own)}"
    return f"{into} SELECT {'?, ' * len(shared)}* FROM (VALUES {', '.join([_marks(own)] * rows)})"


def _marks(names: Sequence[str]) -> str:
    return f"({', '.join('?' * len(names))})"
