"""Calling SQLite's driver directly, for statements that a tick repeats.

SQLAlchemy takes longer to pass a statement on, and to convert its values one by one, than SQLite
takes to run it. Here it only compiles the statement, once, and supplies each column's converter.
"""

import sqlite3
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import DBAPIError
from sqlalchemy.sql.compiler import SQLCompiler

Values = Mapping[str, Any]
Convert = Callable[[Any], Any]

DIALECT = sqlite.dialect()


@dataclass(frozen=True)
class Parameter:
    name: str | None
    """None when the statement itself holds the value."""
    value: Any
    convert: Convert | None

    def bind(self, values: Values) -> Any:
        value = values[self.name] if self.name else self.value
        return self.convert(value) if self.convert else value


@lru_cache(maxsize=256)  # By the statement's identity, so those of a tick are constants.
def prepare(statement: sa.ClauseElement, keys: tuple[str, ...] = ()) -> tuple[str, list[Parameter]]:
    """Its SQL, and its parameters in order. `keys` are those that the caller will give."""
    compiled = statement.compile(dialect=DIALECT, column_keys=list(keys))
    assert isinstance(compiled, SQLCompiler)
    parameters = []
    for name in compiled.positiontup or ():
        bind = compiled.binds[name]
        given_as = name if name in keys or bind.required else None
        parameters.append(Parameter(given_as, bind.effective_value, to_stored(bind.type)))
    return compiled.string, parameters


def to_stored(kind: sa.types.TypeEngine[Any]) -> Convert | None:
    return kind.dialect_impl(DIALECT).bind_processor(DIALECT)


def from_stored(kind: sa.types.TypeEngine[Any]) -> Convert | None:
    return kind.dialect_impl(DIALECT).result_processor(DIALECT, None)


def call(connection: sa.Connection, act: Callable[[Any], Any]) -> Any:
    """Act on the driver's connection, and fail as a statement sent by SQLAlchemy would."""
    try:
        return act(connection.connection.dbapi_connection)
    except sqlite3.Error as error:
        if is_lost := is_storage_error(error):
            connection.invalidate(error)
        raise DBAPIError.instance(
            None, None, error, sqlite3.Error, connection_invalidated=is_lost
        ) from error


def is_storage_error(error: BaseException) -> bool:
    """SQLite may have rolled everything back, and would commit later statements one by one."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
