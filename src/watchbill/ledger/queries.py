"""Queries that are asked often, or about many keys at once."""

from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Any

import sqlalchemy as sa
from pydantic_core import to_json

from watchbill.ledger import driver
from watchbill.ledger.driver import Convert, Parameter
from watchbill.ledger.schema import storable

Select = sa.Select[*tuple[Any, ...]]


class Query:
    """A SELECT that is a module's constant. Its rows are plain tuples.

    With `among`, it finds the rows in which that column is one of any number of `keys`.
    """

    def __init__(self, select: Select, *, among: sa.ColumnElement[Any] | None = None) -> None:
        self._select = select
        self._among = among

    def run(self, connection: sa.Connection, values: dict[str, Any]) -> Sequence[tuple[Any, ...]]:
        on_sqlite = connection.dialect.name == "sqlite"
        if self._among is not None:
            values["keys"] = listed(values["keys"], on_sqlite)
            if not values["keys"]:
                return []
        if not on_sqlite:
            return connection.execute(self._statement(on_sqlite), values).all()
        sql, parameters, converters = self._prepared
        bound = [parameter.bind(values) for parameter in parameters]
        rows: list[Any] = driver.call(connection, lambda raw: raw.execute(sql, bound).fetchall())
        if not rows or not any(converters):
            return rows
        columns = map(_converted, converters, zip(*rows, strict=True))
        return list(zip(*columns, strict=True))

    def _statement(self, on_sqlite: bool) -> Select:
        return self._select if self._among is None else keyed(self._select, self._among, on_sqlite)

    @cached_property
    def _prepared(self) -> tuple[str, list[Parameter], list[Convert | None]]:
        select = self._statement(on_sqlite=True)
        converters = [driver.from_stored(column.type) for column in select.selected_columns]
        return *driver.prepare(select), converters


@lru_cache(maxsize=256)
def keyed(select: Select, column: sa.ColumnElement[Any], on_sqlite: bool) -> Select:
    """One parameter, `keys`, holds all the keys, so the SQL is the same however many there are."""
    if on_sqlite:
        keys = sa.func.json_each(sa.bindparam("keys", type_=sa.Text)).table_valued("value")
        return select.where(column.in_(sa.select(keys.c.value)))
    return select.where(column == sa.any_(sa.bindparam("keys", type_=sa.ARRAY(column.type))))


def listed(keys: Iterable[str], on_sqlite: bool) -> str | list[str] | None:
    """The value of that parameter. None when there are no keys, and so nothing to ask."""
    wanted = list(keys)
    if not wanted:
        return None
    if storable(joined := "".join(wanted)) != joined:
        wanted = [storable(key) for key in wanted]
    return to_json(wanted).decode() if on_sqlite else wanted


def _converted(convert: Convert | None, column: Sequence[Any]) -> Iterable[Any]:
    if convert is None:
        return column
    known = {value: convert(value) for value in set(column)}
    return map(known.__getitem__, column)
