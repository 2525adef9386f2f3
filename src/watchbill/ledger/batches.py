"""One statement for many rows on SQLite, with the work that depends on no row done once.

SQLAlchemy prepares the parameters of a batch row by row, which costs more than SQLite takes to
write them. Here it only compiles the statement and supplies each column's converter.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import repeat
from operator import is_, itemgetter
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite
from sqlalchemy.sql.compiler import SQLCompiler

Values = Mapping[str, Any]

_DIALECT = sqlite.dialect()


@dataclass(frozen=True)
class _Parameter:
    name: str | None
    """None when the statement itself holds the value."""
    value: Any
    convert: Callable[[Any], Any] | None

    def column(self, rows: Sequence[Values]) -> Iterable[Any]:
        values = list(map(itemgetter(self.name), rows)) if self.name else [self.value] * len(rows)
        if self.convert is None:
            return values
        first = values[0]
        if all(map(is_, values, repeat(first))):  # As with most instants, states and diagnostics.
            return repeat(self.convert(first), len(values))
        return map(self.convert, values)


def execute(connection: sa.Connection, statement: sa.UpdateBase, rows: Sequence[Values]) -> int:
    """Run it for each row, all of which have the same keys, and count the rows changed."""
    sql, parameters = _compile(statement, tuple(rows[0]))
    tuples = zip(*(parameter.column(rows) for parameter in parameters), strict=True)
    return connection.exec_driver_sql(sql, list(tuples)).rowcount


@lru_cache(maxsize=256)  # By the statement's identity, so those of a tick are constants.
def _compile(statement: sa.UpdateBase, keys: tuple[str, ...]) -> tuple[str, list[_Parameter]]:
    compiled = statement.compile(dialect=_DIALECT, column_keys=list(keys))
    assert isinstance(compiled, SQLCompiler)
    parameters = []
    for name in compiled.positiontup or ():
        bind = compiled.binds[name]
        convert = bind.type.dialect_impl(_DIALECT).bind_processor(_DIALECT)
        from_rows = name in keys or bind.required
        parameters.append(_Parameter(name if from_rows else None, bind.effective_value, convert))
    return compiled.string, parameters
