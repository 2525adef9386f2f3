"""What each automation's production runs add up to in a period.

Adding up a million runs takes seconds, so large sums are kept in a file, with the last run that
they cover. Runs never change and are only appended, so later ones are simply added on. The file
is a cache: it is ignored when it is damaged, or when the ledger no longer has that run.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa

from watchbill.automations.states import Mode, RunStatus
from watchbill.automations.tables import runs
from watchbill.base.files import write_files
from watchbill.base.records import Record
from watchbill.ledger import Tx
from watchbill.ledger.schema import StoredNumber

WORTH_KEEPING = 2000
"""So many more runs, and the file is written again."""


class Period(NamedTuple):
    start: datetime
    end: datetime | None


class Sum(NamedTuple):
    automation_id: str
    workspace: str
    preset: str
    status: RunStatus
    runs: int
    tokens: float
    cost: float
    unknown_tokens: int
    unknown_cost: int


class _Kept(Record):
    last_seq: int = 0
    last_id: str = ""
    periods: list[tuple[Period, list[Sum]]] = []


def _tokens(usage: sa.ColumnElement[Any]) -> sa.ColumnElement[float]:
    return StoredNumber(usage, "input_tokens") + StoredNumber(usage, "output_tokens")


_KEY = runs.c[Sum._fields[:4]]
_KNOWN_USAGE = sa.func.coalesce(runs.c.reported_usage, runs.c.usage)
_SUMS = sa.select(
    *_KEY,
    sa.func.count(),
    sa.func.coalesce(sa.func.sum(_tokens(_KNOWN_USAGE)), 0),
    sa.func.coalesce(sa.func.sum(StoredNumber(_KNOWN_USAGE, "cost")), 0),
    sa.func.count() - sa.func.count(_tokens(runs.c.usage)),
    sa.func.count() - sa.func.count(StoredNumber(runs.c.usage, "cost")),
).group_by(*_KEY)
_RUN = sa.select(runs.c.seq, runs.c.id)


def counted_in(period: Period, automation_id: str | None = None) -> sa.ColumnElement[bool]:
    conditions = [runs.c.mode.not_in([Mode.PREVIEW, Mode.DRY_RUN]), runs.c.ended_at >= period.start]
    if period.end:
        conditions.append(runs.c.ended_at < period.end)
    if automation_id:
        conditions.append(runs.c.automation_id == automation_id)
    return sa.and_(*conditions)


def of_one(tx: Tx, periods: Sequence[Period], automation_id: str) -> list[list[Sum]]:
    return [_add_up(tx, counted_in(period, automation_id)) for period in periods]


def of_all(tx: Tx, periods: Sequence[Period], cache: Path) -> list[list[Sum]]:
    kept = _read(tx, cache)
    known = dict(kept.periods)
    # As a subquery, so that the database starts from these few and not from the period.
    is_later = runs.c.seq.in_(sa.select(runs.c.seq).where(runs.c.seq > kept.last_seq))
    sums, added = [], 0
    for period in periods:
        more = _add_up(tx, counted_in(period), is_later if period in known else sa.true())
        sums.append(_merged(known.get(period, []), more))
        added += sum(each.runs for each in more)
    if added >= WORTH_KEEPING and (last := tx.row(_RUN.order_by(runs.c.seq.desc()).limit(1))):
        by_period = list(zip(periods, sums, strict=True))
        kept = kept.but(last_seq=last.seq, last_id=last.id, periods=by_period)
        with suppress(OSError):
            write_files(cache.parent, {cache.name: kept.model_dump_json()})
    return sums


def _add_up(tx: Tx, *conditions: sa.ColumnElement[bool]) -> list[Sum]:
    return list(map(Sum._make, tx.rows(_SUMS.where(*conditions))))


def _read(tx: Tx, cache: Path) -> _Kept:
    with suppress(OSError, ValueError):
        kept = _Kept.model_validate_json(cache.read_bytes())
        if tx.row(_RUN.filter_by(seq=kept.last_seq, id=kept.last_id)):
            return kept
    return _Kept()


def _merged(earlier: list[Sum], later: Iterable[Sum]) -> list[Sum]:
    by_key = {each[:4]: each for each in earlier}
    for each in later:
        if same := by_key.get(each[:4]):
            each = Sum._make((*each[:4], *map(sum, zip(same[4:], each[4:], strict=True))))
        by_key[each[:4]] = each
    return list(by_key.values())
