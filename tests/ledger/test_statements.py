"""SQLite's short cuts must store and find what SQLAlchemy would, as on PostgreSQL."""

import random
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa
from sqlalchemy.exc import IntegrityError

from watchbill.agents.turn import Usage
from watchbill.automations.states import Mode
from watchbill.ledger import Query, constant
from watchbill.ledger.schema import Moment, Prose, Serial, Stored, choice

NOON = datetime(2027, 1, 1, 12, tzinfo=UTC)

things = sa.Table(
    "things",
    sa.MetaData(),
    sa.Column("seq", Serial, primary_key=True),
    sa.Column("name", Prose, unique=True),
    sa.Column("order", sa.Integer),
    sa.Column("flag", sa.Boolean),
    sa.Column("at", Moment),
    sa.Column("usage", Stored(Usage)),
    choice("mode", Mode, nullable=True),
)
OPTIONS = {
    "order": [None, 0, 7],
    "flag": [None, False, True],
    "at": [None, NOON, NOON + timedelta(microseconds=1)],
    "usage": [None, Usage(), Usage(input_tokens=3)],
    "mode": [None, *Mode],
}
IN_ORDER = things.select().order_by(things.c.seq)
NAMED = Query(IN_ORDER, among=things.c.name)


@pytest.fixture
def tx(ledger):
    with ledger.write() as tx:
        things.create(tx.connection)
        yield tx


def some_rows(count, seed):
    """Some columns hold one value throughout, and others vary."""
    draw = random.Random(seed)
    pools = {name: draw.sample(each, draw.randint(1, 3)) for name, each in OPTIONS.items()}
    return [
        {"name": f"第 {number} '?\"", **{name: draw.choice(pool) for name, pool in pools.items()}}
        for number in range(count)
    ]


def stored(tx):
    return [{name: getattr(row, name) for name in ("name", *OPTIONS)} for row in tx.rows(IN_ORDER)]


@pytest.mark.parametrize("count", [0, 1, 2, 19, 20, 21, 65])
def test_rows_are_inserted_whole_and_in_order(tx, count):
    for seed in range(10):
        rows = some_rows(count, seed)
        tx.execute(things.delete())
        tx.insert(things, rows)

        assert stored(tx) == rows
        assert tx.fetch(Query(IN_ORDER)) == [tuple(row) for row in tx.rows(IN_ORDER)]


def test_rows_that_are_all_alike_are_all_inserted(tx):
    tx.insert(things, [{"order": 1}] * 45)

    assert [row["order"] for row in stored(tx)] == [1] * 45


@pytest.mark.parametrize("count", [1, 30])
def test_a_write_counts_only_the_rows_that_its_guard_lets_through(tx, count):
    before, after = some_rows(count, seed=1), some_rows(count, seed=2)
    change = constant(things.update().where(things.c.name == sa.bindparam("this")))
    tx.insert(things, before)

    assert tx.each(change, [row | {"this": "nobody"} for row in after]) == 0
    assert stored(tx) == before
    assert tx.each(change, [row | {"this": row["name"]} for row in after]) == count
    assert stored(tx) == after


def test_any_number_of_keys_finds_each_row_once(tx):
    names = ["plain", 'a "quote\\', "换行\n", "nul\0", "half \ud800"]
    tx.insert(things, [{"name": name} for name in [*names, "unasked"]])
    absent = (f"absent {number}" for number in range(40_000))

    found = tx.fetch(NAMED, keys=[*names, *names, *absent])

    assert [row[1] for row in found] == [*names[:3], "nul\ufffd", "half \ufffd"]
    assert tx.fetch(NAMED, keys=[]) == []


def test_a_broken_constraint_is_the_same_error_and_quotes_no_value(tx):
    with pytest.raises(IntegrityError) as raised, tx.savepoint():
        tx.insert(things, [{"name": "twice", "order": 987654}] * 2)

    assert "987654" not in str(raised.value)


def test_a_savepoint_undoes_its_own_writes_alone(tx):
    with tx.savepoint():
        tx.insert(things, [{"name": "outer"}])
        with suppress(IntegrityError), tx.savepoint():
            tx.insert(things, [{"name": "inner"}])
            tx.insert(things, [{"name": "outer"}])
    with suppress(KeyError), tx.savepoint():
        with tx.savepoint():
            tx.insert(things, [{"name": "kept only for a while"}])
        raise KeyError

    assert [row["name"] for row in stored(tx)] == ["outer"]
