"""Scorecards: each automation's production runs, verdicts, usage and cost, period by period."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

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
from watchbill.ledger.schema import StoredNumber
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
    def successes(self) -> int:
        return self.results[RunStatus.SUCCEEDED]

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


class _Whose(NamedTuple):
    automation_id: str
    workspace: str
    preset: str


class _Tally(NamedTuple):
    status: RunStatus
    runs: int
    tokens: float
    cost: float
    unknown_tokens: int
    unknown_cost: int


def _tokens(usage: sa.ColumnElement[Any]) -> sa.ColumnElement[float]:
    return StoredNumber(usage, "input_tokens") + StoredNumber(usage, "output_tokens")


_NO_RESULTS = dict.fromkeys(RunStatus, 0)
_NO_VERDICTS = dict.fromkeys(Objective, 0)
_WHOSE = runs.c[_Whose._fields]
_KNOWN_USAGE = sa.func.coalesce(runs.c.reported_usage, runs.c.usage)
_BY_STATUS = sa.select(
    *_WHOSE,
    runs.c.status,
    sa.func.count(),
    sa.func.coalesce(sa.func.sum(_tokens(_KNOWN_USAGE)), 0),
    sa.func.coalesce(sa.func.sum(StoredNumber(_KNOWN_USAGE, "cost")), 0),
    sa.func.count() - sa.func.count(_tokens(runs.c.usage)),
    sa.func.count() - sa.func.count(StoredNumber(runs.c.usage, "cost")),
).group_by(*_WHOSE, runs.c.status)
_BY_OBJECTIVE = (
    sa.select(*_WHOSE, judgements.c.objective, sa.func.count())
    .join(judgements, judgements.c.run_id == runs.c.id)
    .where(runs.c.id.in_(sa.select(judgements.c.run_id)))  # So SQLite starts from these few.
    .group_by(*_WHOSE, judgements.c.objective)
)


def scorecards(
    tx: Tx, typed: str | None = None, *, per: str = "week", periods: int = 4
) -> list[Scorecard]:
    """One card for each automation and scope that had a run. Periods follow the machine's zone."""
    windows = _windows(tx.now, per, periods)
    chosen: list[sa.ColumnElement[bool]] = [runs.c.mode.not_in([Mode.PREVIEW, Mode.DRY_RUN])]
    if typed is not None:
        chosen.append(runs.c.automation_id == history.whose(tx, typed))
    scores = [dict(_scores(tx, window, chosen)) for window in windows]
    blanks = [_score(window, (), ()) for window in windows]
    cards = []
    for whose in sorted(set().union(*scores)):
        own = tuple(each.get(whose, blank) for each, blank in zip(scores, blanks, strict=True))
        cards.append(Scorecard(**whose._asdict(), total=_total(own), periods=own))
    return cards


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


def _scores(
    tx: Tx, window: Window, chosen: Sequence[sa.ColumnElement[bool]]
) -> Iterator[tuple[_Whose, Score]]:
    """The database does the adding. The last period has no end, since a clock can be set back."""
    chosen = [*chosen, runs.c.ended_at >= window.start]
    if window.end <= tx.now:
        chosen.append(runs.c.ended_at < window.end)
    tallies, judged = defaultdict(list), defaultdict(list)
    for row in tx.rows(_BY_STATUS.where(*chosen)):
        tallies[row[:3]].append(_Tally._make(row[3:]))
    for row in tx.rows(_BY_OBJECTIVE.where(*chosen)):
        judged[row[:3]].append(row[3:])
    for whose, own in tallies.items():
        yield _Whose._make(whose), _score(window, own, judged.get(whose, ()))


def _score(
    window: Window, tallies: Sequence[_Tally], judged: Sequence[tuple[Objective, int]]
) -> Score:
    results = _NO_RESULTS | {each.status: each.runs for each in tallies}
    verdicts = _NO_VERDICTS | dict(judged)
    verdicts[Objective.UNKNOWN] += sum(results.values()) - sum(verdicts.values())
    return Score(
        start=window.start, end=window.end, results=results, verdicts=verdicts, **_sums(tallies)
    )


def _total(scores: Sequence[Score]) -> Score:
    return Score(
        start=scores[0].start,
        end=scores[-1].end,
        results={key: sum(each.results[key] for each in scores) for key in _NO_RESULTS},
        verdicts={key: sum(each.verdicts[key] for each in scores) for key in _NO_VERDICTS},
        **_sums(scores),
    )


def _sums(parts: Sequence[_Tally] | Sequence[Score]) -> dict[str, Any]:
    return {
        "runs": sum(each.runs for each in parts),
        "tokens": sum(each.tokens for each in parts),
        "cost": round(sum(each.cost for each in parts), 6),
        "unknown_tokens": sum(each.unknown_tokens for each in parts),
        "unknown_cost": sum(each.unknown_cost for each in parts),
    }
