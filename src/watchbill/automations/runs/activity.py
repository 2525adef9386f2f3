"""Running totals of runs, hour by hour, so that a day's sum costs the same however busy it was."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

import sqlalchemy as sa

from watchbill.automations.runs.totals import Totals
from watchbill.automations.states import RunStatus
from watchbill.automations.tables import run_hours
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
        used = [total.reported_usage or total.usage for total in totals]
        more = {
            "runs": len(used),
            "tokens": sum(each.tokens or 0 for each in used),
            "microdollars": sum(microdollars(each.cost) for each in used if each.cost),
            "unpriced": sum(total.usage.cost is None for total in totals),
        }
        increases = {f"more_{name}": more[name] for name in _MEASURES}
        if not tx.each(_ADD, [{"at": hour, "ended": status.value, **increases}]):
            tx.insert(run_hours, [{"hour": hour, "status": status.value, **more}])


def since(tx: Tx, moment: datetime | None) -> Activity:
    """The runs that ended in the hour of `moment` or later. With no moment, all of them."""
    sums = (sa.func.sum(run_hours.c[name]).label(name) for name in _MEASURES)
    query = sa.select(run_hours.c.status, *sums).group_by(run_hours.c.status)
    if moment:
        query = query.where(run_hours.c.hour >= start_of_hour(moment))
    rows = tx.rows(query)
    results = {RunStatus(row.status): int(row.runs) for row in rows}
    return Activity(
        runs=sum(results.values()),
        results=dict.fromkeys(RunStatus, 0) | results,
        tokens=sum(int(row.tokens) for row in rows),
        cost=sum(int(row.microdollars) for row in rows) / 1_000_000,
        unpriced=sum(int(row.unpriced) for row in rows),
    )


def start_of_hour(moment: datetime) -> datetime:
    return moment.replace(minute=0, second=0, microsecond=0)
