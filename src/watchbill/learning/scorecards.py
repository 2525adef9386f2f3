"""Scorecards: each automation's production runs, verdicts, usage and cost, period by period."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain
from pathlib import Path

import sqlalchemy as sa

from watchbill.automations.runs import history, sums
from watchbill.automations.runs.sums import Period, Sum
from watchbill.automations.states import RunStatus
from watchbill.automations.tables import runs
from watchbill.base.errors import BadInput
from watchbill.base.home import Home
from watchbill.config.policy import MONTH
from watchbill.instance import Instance
from watchbill.learning.states import Objective
from watchbill.learning.tables import judgements
from watchbill.ledger import Tx
from watchbill.policy.windows import Window, window_at
from watchbill.schedule.zones import load_zone, machine_zone

MAX_PERIODS = 120

_LENGTHS = {"day": "1d", "week": "1w", "month": MONTH}


@dataclass(frozen=True, slots=True)  # A `Record` takes several times as long to make.
class Score:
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


@dataclass(frozen=True, slots=True)
class Scorecard:
    automation_id: str
    workspace: str
    preset: str
    total: Score
    periods: tuple[Score, ...]
    """Oldest first, with none left out."""


_Whose = tuple[str, str, str]
_Judged = tuple[Objective, int]

_NO_RESULTS = dict.fromkeys(RunStatus, 0)
_NO_VERDICTS = dict.fromkeys(Objective, 0)
_WHOSE = runs.c["automation_id", "workspace", "preset"]
_BY_OBJECTIVE = (
    sa.select(*_WHOSE, judgements.c.objective, sa.func.count())
    .join(judgements, judgements.c.run_id == runs.c.id)
    .where(runs.c.id.in_(sa.select(judgements.c.run_id)))  # So SQLite starts from these few.
    .group_by(*_WHOSE, judgements.c.objective)
)


def of_one(tx: Tx, typed: str, *, per: str = "week", periods: int = 4) -> list[Scorecard]:
    """One card for each scope in which it had a run. Periods follow the machine's zone."""
    windows = _windows(tx.now, _length(per, periods), periods)
    automation_id = history.whose(tx, typed)
    return _cards(tx, windows, sums.of_one(tx, _periods(windows), automation_id), automation_id)


def of_all(tx: Tx, home: Home, *, per: str = "week", periods: int = 4) -> list[Scorecard]:
    length = _length(per, periods)
    windows = _windows(tx.now, length, periods)
    return _cards(tx, windows, sums.of_all(tx, _periods(windows), _cache(home, length)))


def keep_ready(instance: Instance) -> None:
    """So that the usual scorecard has few runs left to add up."""
    with instance.ledger.read() as tx, suppress(BadInput):  # The machine's zone may have no name.
        sums.of_all(tx, _periods(_windows(tx.now, "1w", 4)), _cache(instance.home, "1w"))


def _cache(home: Home, length: str) -> Path:
    return home.path / "cache" / f"sums-{length}.json"


def _length(per: str, count: int) -> str:
    length = _LENGTHS.get(per.strip().lower())
    if length is None or not 1 <= count <= MAX_PERIODS:
        message = f"Cannot score {count} periods of {per[:20]!r}."
        remedy = f"Ask for 1 to {MAX_PERIODS} periods, each a day, week or month."
        raise BadInput("invalid-period", message, remedy)
    return length


def _windows(now: datetime, length: str, count: int) -> list[Window]:
    zone = load_zone(machine_zone())
    windows = [window_at(now, length, zone)]
    while len(windows) < count:
        windows.insert(0, window_at(windows[0].start - timedelta(seconds=1), length, zone))
    return windows


def _periods(windows: Sequence[Window]) -> list[Period]:
    """The last has no end, since a clock can be set back."""
    return [*map(Period._make, windows[:-1]), Period(windows[-1].start, None)]


def _cards(
    tx: Tx, windows: Sequence[Window], summed: Sequence[Iterable[Sum]], only: str | None = None
) -> list[Scorecard]:
    ran: dict[_Whose, list[list[Sum]]] = defaultdict(lambda: [[] for _ in windows])
    judged: dict[_Whose, list[list[_Judged]]] = defaultdict(lambda: [[] for _ in windows])
    for number, period in enumerate(_periods(windows)):
        for each in summed[number]:
            ran[each[:3]][number].append(each)
        for row in tx.rows(_BY_OBJECTIVE.where(sums.counted_in(period, only))):
            judged[row[:3]][number].append(row[3:])
    whole = Window(windows[0].start, windows[-1].end)
    blanks, unjudged = [_score(window, (), ()) for window in windows], [()] * len(windows)
    cards = []
    for whose, own in sorted(ran.items()):
        verdicts = judged.get(whose, unjudged)
        scores = (
            _score(windows[number], each, verdicts[number]) if each else blanks[number]
            for number, each in enumerate(own)
        )
        total = _score(whole, chain(*own), chain(*verdicts))
        cards.append(Scorecard(*whose, total, tuple(scores)))
    return cards


def _score(window: Window, summed: Iterable[Sum], judged: Iterable[_Judged]) -> Score:
    results, verdicts = _NO_RESULTS.copy(), _NO_VERDICTS.copy()
    count = unknown_tokens = unknown_cost = 0
    tokens = cost = 0.0
    for each in summed:
        results[each.status] += each.runs
        count += each.runs
        tokens += each.tokens
        cost += each.cost
        unknown_tokens += each.unknown_tokens
        unknown_cost += each.unknown_cost
    for objective, number in judged:
        verdicts[objective] += number
    verdicts[Objective.UNKNOWN] += count - sum(verdicts.values())
    return Score(
        *window, count, results, verdicts, int(tokens), round(cost, 6), unknown_tokens, unknown_cost
    )
