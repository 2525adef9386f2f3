"""The shared table registry, and column types that behave alike on SQLite and PostgreSQL."""

import re
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from functools import lru_cache
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

metadata = sa.MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ck": "ck_%(table_name)s_%(constraint_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "pk": "pk_%(table_name)s",
    }
)

Serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
"""A primary key that counts up by itself. SQLite does that only for a plain INTEGER."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def storable(text: str) -> str:
    """Text without NULs, which PostgreSQL refuses, and lone surrogates, which UTF-8 lacks."""
    if text.isascii() and "\0" not in text:
        return text
    return _UNSTORABLE.sub("\ufffd", text)


class Moment(sa.TypeDecorator[datetime]):
    """An instant, kept as microseconds since 1970 so that it compares exactly everywhere."""

    impl = sa.BigInteger
    cache_ok = True

    def bind_processor(self, dialect: sa.Dialect) -> Any:
        return _to_microseconds

    def result_processor(self, dialect: sa.Dialect, coltype: object) -> Any:
        return _from_microseconds


def _to_microseconds(moment: datetime | None) -> int | None:
    return None if moment is None else (moment - _EPOCH) // _MICROSECOND


@lru_cache(maxsize=256)  # A batch holds the same few instants many times over.
def _from_microseconds(count: int | None) -> datetime | None:
    return None if count is None else _EPOCH + count * _MICROSECOND


class Prose(sa.TypeDecorator[str]):
    """Text from a user, a model or a file, which may hold any character."""

    impl = sa.Text
    cache_ok = True

    def bind_processor(self, dialect: sa.Dialect) -> Any:
        return lambda text: text and storable(text)


class Stored(sa.TypeDecorator[Any]):
    """A record, kept as JSON."""

    impl = sa.Text
    cache_ok = True

    def __init__(self, record: type[BaseModel]) -> None:
        super().__init__()
        self.record = record

    def process_bind_param(self, value: BaseModel | None, dialect: sa.Dialect) -> str | None:
        return None if value is None else value.model_dump_json()

    def process_result_value(self, value: Any, dialect: sa.Dialect) -> BaseModel | None:
        return None if value is None else self.record.model_validate_json(value)


class StoredNumber(FunctionElement[float]):
    """A number in a `Stored` record, as SQL that can add it up. It is NULL for None."""

    type = sa.Float()
    inherit_cache = True

    def __init__(self, record: sa.ColumnElement[Any], field: str) -> None:
        super().__init__(record, sa.literal_column(field))


@compiles(StoredNumber, "sqlite")
def _number_on_sqlite(number: StoredNumber, compiler: SQLCompiler, **options: Any) -> str:
    record, field = (compiler.process(each, **options) for each in number.clauses)
    return f"json_extract({record}, '$.{field}')"


@compiles(StoredNumber, "postgresql")
def _number_on_postgresql(number: StoredNumber, compiler: SQLCompiler, **options: Any) -> str:
    record, field = (compiler.process(each, **options) for each in number.clauses)
    return f"({record}::json ->> '{field}')::float"


def choice(name: str, options: type[StrEnum], *, nullable: bool = False) -> sa.Column[Any]:
    """A column that a CHECK constraint holds to the values of an enum."""
    kind = sa.Enum(
        options,
        name=name,
        native_enum=False,
        create_constraint=True,
        length=32,
        values_callable=lambda members: [member.value for member in members],
    )
    return sa.Column(name, kind, nullable=nullable)


def required(name: str, kind: Any, *constraints: sa.ForeignKey) -> sa.Column[Any]:
    return sa.Column(name, kind, *constraints, nullable=False)


def partial_index(name: str, *columns: str, where: str, unique: bool = False) -> sa.Index:
    """Migrations make it on both databases. Naming PostgreSQL here would import its dialect."""
    return sa.Index(name, *columns, unique=unique, sqlite_where=sa.text(where))
