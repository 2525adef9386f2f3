"""Running totals of runs, hour by hour, so that a day's sum costs the same however busy it was."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from watchbill.agents.turn import Usage
from watchbill.automations.runs.totals import Totals
from watchbill.automations.states import RunStatus
from watchbill.automations.tables import run_hours, runs
from watchbill.base.records import Record
from watchbill.ledger import Tx, constant
from watchbill.policy.budgets import microdollars

_MEASURES = ("runs", "tokens", "microdollars", "unpriced")
_ADD = constant(
    run_hours.update()
    .where(run_hours.c.hour == sa.bindparam("at"), run_hours.c.status == sa.bindparam("ended"))
    .values({name: run_hours.c[name] + sa.bindparam(f"more_{name}") for name in _MEASURES})
)


class Activity(Record):
    """Previews count too, since they cost money too."""

    runs: int
    results: dict[RunStatus, int]
    tokens: int
    cost: float
    """In US dollars."""
    unpriced: int
    """How many runs `cost` does not cover in full, because usage or its price is unknown."""


def add(tx: Tx, ended: Iterable[tuple[RunStatus, Totals]]) -> None:
    by_status = defaultdict(list)
    for status, total in ended:
        by_status[status].append(total)
    hour = start_of_hour(tx.now)
    for status, totals in by_status.items():
        more = _measures([(total.usage, total.reported_usage) for total in totals])
        increases = {f"more_{name}": more[name] for name in _MEASURES}
        if not tx.each(_ADD, [{"at": hour, "ended": status.value, **increases}]):
            tx.insert(run_hours, [{"hour": hour, "status": status.value, **more}])


def since(tx: Tx, moment: datetime | None) -> Activity:
    """The runs that ended at `moment` or later. With no moment, all of them."""
    sums = (sa.func.sum(run_hours.c[name]).label(name) for name in _MEASURES)
    query = sa.select(run_hours.c.status, *sums).group_by(run_hours.c.status)
    parts: list[tuple[RunStatus, Mapping[Any, int]]] = []
    if moment:  # Its own hour counts only in part, and so is added up from the runs.
        whole_from = start_of_hour(moment) + timedelta(hours=1)
        query = query.where(run_hours.c.hour >= whole_from)
        early = sa.select(*runs.c["status", "usage", "reported_usage"])
        rows = tx.rows(early.where(runs.c.ended_at >= moment, runs.c.ended_at < whole_from))
        parts += [(row.status, _measures([(row.usage, row.reported_usage)])) for row in rows]
    parts += [(RunStatus(row.status), row._mapping) for row in tx.rows(query)]
    results = dict.fromkeys(RunStatus, 0)
    for status, part in parts:
        results[status] += int(part["runs"])
    total = {name: sum(int(part[name]) for _, part in parts) for name in _MEASURES}
    return Activity(
        runs=total["runs"],
        results=results,
        tokens=total["tokens"],
        cost=total["microdollars"] / 1_000_000,
        unpriced=total["unpriced"],
    )


def _measures(usages: Sequence[tuple[Usage, Usage | None]]) -> dict[str, int]:
    """From each run's usage, and the part of it that is known when the whole is not."""
    used = [reported or usage for usage, reported in usages]
    return {
        "runs": len(used),
        "tokens": sum(each.tokens or 0 for each in used),
        "microdollars": sum(microdollars(each.cost) for each in used if each.cost),
        "unpriced": sum(usage.cost is None for usage, _ in usages),
    }


def start_of_hour(moment: datetime) -> datetime:
    return moment.replace(minute=0, second=0, microsecond=0)
