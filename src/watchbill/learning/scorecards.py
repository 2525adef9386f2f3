"""Scorecards: each automation's production runs, verdicts, usage and cost, period by period."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta

import sqlalchemy as sa

from watchbill.automations.runs import history
from watchbill.automations.states import Mode, RunStatus
from watchbill.automations.tables import runs
from watchbill.base.errors import BadInput
from watchbill.base.records import Record
from watchbill.config.policy import MONTH
from watchbill.learning.states import Objective
from watchbill.learning.tables import judgements
from watchbill.ledger import Tx
from watchbill.ledger.database import Row
from watchbill.policy.windows import Window, window_at
from watchbill.schedule.zones import load_zone, machine_zone

MAX_PERIODS = 120

_LENGTHS = {"day": "1d", "week": "1w", "month": MONTH}


class Score(Record):
    start: datetime
    end: datetime
    runs: int
    results: dict[RunStatus, int]
    verdicts: dict[Objective, int]
    """A run that was never judged is under `unknown`."""
    tokens: int
    cost: float
    """In US dollars."""
    unknown_tokens: int
    """How many runs are missing from `tokens`, because nobody knows what they used."""
    unknown_cost: int

    @property
    def failures(self) -> int:
        return self.results[RunStatus.FAILED] + self.results[RunStatus.TIMED_OUT]


class Scorecard(Record):
    automation_id: str
    workspace: str
    preset: str
    total: Score
    periods: tuple[Score, ...]
    """Oldest first, with none left out."""


def scorecards(
    tx: Tx, typed: str | None = None, *, per: str = "week", periods: int = 4
) -> list[Scorecard]:
    """One card for each automation and scope that had a run. Periods follow the machine's zone."""
    windows = _windows(tx.now, per, periods)
    period = sa.case(
        *((runs.c.ended_at >= windows[place].start, place) for place in reversed(range(periods)))
    )
    whose = (runs.c.automation_id, runs.c.workspace, runs.c.preset)
    chosen = (
        sa.select(*whose, runs.c.status, runs.c.usage, judgements.c.objective)
        .add_columns(runs.c.reported_usage, period.label("period"))
        .outerjoin(judgements, judgements.c.run_id == runs.c.id)
        .where(
            runs.c.mode.not_in([Mode.PREVIEW, Mode.DRY_RUN]), runs.c.ended_at >= windows[0].start
        )
    )
    if typed is not None:
        chosen = chosen.where(runs.c.automation_id == history.whose(tx, typed))
    # Grouping by usage leaves one row for any number of routines' runs.
    alike = chosen.subquery().c
    by_card = defaultdict(list)
    for row in tx.rows(sa.select(*alike, sa.func.count().label("runs")).group_by(*alike)):
        by_card[row.automation_id, row.workspace, row.preset].append(row)
    return [
        Scorecard(
            automation_id=automation_id,
            workspace=workspace,
            preset=preset,
            total=_score(Window(windows[0].start, windows[-1].end), rows),
            periods=tuple(
                _score(window, [row for row in rows if row.period == place])
                for place, window in enumerate(windows)
            ),
        )
        for (automation_id, workspace, preset), rows in sorted(by_card.items())
    ]


def _windows(now: datetime, per: str, count: int) -> list[Window]:
    length = _LENGTHS.get(per.strip().lower())
    if length is None or not 1 <= count <= MAX_PERIODS:
        message = f"Cannot score {count} periods of {per[:20]!r}."
        remedy = f"Ask for 1 to {MAX_PERIODS} periods, each a day, week or month."
        raise BadInput("invalid-period", message, remedy)
    zone = load_zone(machine_zone())
    windows = [window_at(now, length, zone)]
    while len(windows) < count:
        windows.insert(0, window_at(windows[0].start - timedelta(seconds=1), length, zone))
    return windows


def _score(window: Window, rows: Sequence[Row]) -> Score:
    results: Counter[RunStatus] = Counter()
    verdicts: Counter[Objective] = Counter()
    for row in rows:
        results[row.status] += row.runs
        verdicts[row.objective or Objective.UNKNOWN] += row.runs
    return Score(
        start=window.start,
        end=window.end,
        runs=results.total(),
        results={status: results[status] for status in RunStatus},
        verdicts={objective: verdicts[objective] for objective in Objective},
        tokens=sum(((row.reported_usage or row.usage).tokens or 0) * row.runs for row in rows),
        cost=round(
            sum(((row.reported_usage or row.usage).cost or 0) * row.runs for row in rows), 6
        ),
        unknown_tokens=sum(row.runs for row in rows if row.usage.tokens is None),
        unknown_cost=sum(row.runs for row in rows if row.usage.cost is None),
    )
