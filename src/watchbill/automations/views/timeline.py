"""The last day and the coming hours, as one lane for each of the automations nearest to now."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

import sqlalchemy as sa

from watchbill.automations import tables as t
from watchbill.automations.definitions import applied
from watchbill.automations.definitions.applied import Automation
from watchbill.automations.runs import activity, tasks
from watchbill.automations.states import AutomationState, Mode, RunStatus
from watchbill.base.records import Record
from watchbill.ledger import Tx

PAST = timedelta(hours=24)
AHEAD = timedelta(hours=12)
CELL = timedelta(minutes=30)
SKIPPED, COMING = "skipped", "coming"

_MICROSECOND = timedelta(microseconds=1)
_RUNS_SEARCHED = 200
_GRAVEST_FIRST = (
    *("running", "claimed", "queued"),
    *(RunStatus.UNKNOWN, RunStatus.FAILED, RunStatus.TIMED_OUT, RunStatus.CANCELLED),
    *(RunStatus.SUCCEEDED, SKIPPED, COMING),
)


class Cell(Record):
    """Half an hour of one automation, which shows the gravest thing that happened in it."""

    start: datetime
    status: str
    """A run's status, `skipped` or `coming`."""
    at: datetime
    """When the last such run ended, or the first such slot is due."""
    count: int = 1
    run_id: str | None = None


class Lane(Record):
    automation_id: str
    name: str | None
    state: AutomationState | None
    """None for one that was only ever run from its file."""
    next_at: datetime | None
    cells: tuple[Cell, ...]


class Timeline(Record):
    start: datetime
    now: datetime
    end: datetime
    lanes: tuple[Lane, ...]
    complete: bool
    """False when there are more automations than lanes."""


def around_now(tx: Tx, most_lanes: int) -> Timeline:
    start = activity.start_of_hour(tx.now - PAST)
    end = start + PAST + AHEAD + timedelta(hours=1)
    within = sa.select(t.runs.c.seq).where(t.runs.c.ended_at >= start)
    first_seq = tx.value(within.order_by(t.runs.c.ended_at, t.runs.c.seq).limit(1))
    ids, complete = _nearest(tx, first_seq, end, most_lanes)
    known = applied.by_id(tx, ids)

    cells: dict[str, list[Cell]] = defaultdict(list)
    for automation_id, cell in (
        *_ended(tx, ids, first_seq, start),
        *_skipped(tx, ids, start),
        *_live(tx, ids, start),
    ):
        cells[automation_id].append(cell)
    lanes = [_lane(each, known.get(each), cells[each], start, tx.now, end) for each in ids]
    lanes.sort(key=lambda lane: (lane.name or lane.automation_id).casefold())
    return Timeline(start=start, now=tx.now, end=end, lanes=tuple(lanes), complete=complete)


def _nearest(tx: Tx, first_seq: int | None, end: datetime, most: int) -> tuple[list[str], bool]:
    """Those with live work; by turns, those that ran last and that are due next; then any."""
    live = [task.automation_id for task in tasks.where(tx, limit=most + 1)]
    due = sa.select(t.automations.c.id).where(t.automations.c.due_at < end)
    soonest = [row.id for row in tx.rows(due.order_by(t.automations.c.due_at).limit(most + 1))]
    newest = sa.select(t.runs.c.automation_id).order_by(t.runs.c.seq.desc()).limit(_RUNS_SEARCHED)
    ran = [] if first_seq is None else tx.rows(newest.where(t.runs.c.seq >= first_seq))
    latest = list(dict.fromkeys(row.automation_id for row in ran))
    by_turns = sorted([*enumerate(latest), *enumerate(soonest)])
    ids = list(dict.fromkeys([*live, *(each for _, each in by_turns)]))
    if len(ids) <= most:
        present = [each.id for each in applied.present(tx, limit=most + 1)]
        ids = list(dict.fromkeys([*ids, *present]))
    return ids[:most], len(ids) <= most


def _place(column: sa.ColumnElement[datetime], start: datetime) -> sa.ColumnElement[int]:
    since_start = sa.type_coerce(column - sa.literal(start, column.type), sa.BigInteger)
    return since_start // (CELL // _MICROSECOND)


def _ended(
    tx: Tx, ids: Sequence[str], first_seq: int | None, start: datetime
) -> Iterator[tuple[str, Cell]]:
    if first_seq is None:
        return
    runs = t.runs.c
    groups = (
        sa.select(sa.func.max(runs.seq).label("seq"), sa.func.count().label("size"))
        .where(runs.automation_id.in_(ids), runs.seq >= first_seq, runs.mode == Mode.PRODUCTION)
        .group_by(runs.automation_id, runs.status, _place(runs.ended_at, start))
        .subquery()
    )
    last = sa.select(runs.id, runs.automation_id, runs.status, runs.ended_at, groups.c.size)
    for row in tx.rows(last.join(groups, groups.c.seq == runs.seq)):
        yield row.automation_id, _cell(start, row.ended_at, row.status, row.size, row.id)


def _skipped(tx: Tx, ids: Sequence[str], start: datetime) -> Iterator[tuple[str, Cell]]:
    slots = t.occurrences.c
    query = (
        sa.select(slots.automation_id, sa.func.max(slots.scheduled_at), sa.func.sum(slots.slots))
        .where(slots.automation_id.in_(ids), slots.scheduled_at >= start)
        .where(slots.skip_reason.is_not(None))
        .group_by(slots.automation_id, _place(slots.scheduled_at, start))
    )
    for automation_id, at, count in tx.rows(query):
        yield automation_id, _cell(start, at, SKIPPED, int(count))


def _live(tx: Tx, ids: Sequence[str], start: datetime) -> Iterator[tuple[str, Cell]]:
    for task in tasks.of_automations(tx, ids):
        yield task.automation_id, _cell(start, tx.now, task.state, 1, task.id)


def _coming(
    automation: Automation, start: datetime, now: datetime, end: datetime
) -> Iterator[Cell]:
    timetable, due = automation.timetable(), automation.due_at
    while timetable and due and due < end:
        cell = _cell(start, max(due, now), COMING)
        yield cell
        slot = timetable.next_after(cell.start + CELL - timetable.delay - _MICROSECOND)
        due = slot + timetable.delay if slot else None


def _cell(
    start: datetime, at: datetime, status: str, count: int = 1, run_id: str | None = None
) -> Cell:
    return Cell(start=at - (at - start) % CELL, status=status, at=at, count=count, run_id=run_id)


def _lane(
    automation_id: str,
    automation: Automation | None,
    past: list[Cell],
    start: datetime,
    now: datetime,
    end: datetime,
) -> Lane:
    cells = [*past, *(_coming(automation, start, now, end) if automation else ())]
    cells.sort(key=lambda cell: _GRAVEST_FIRST.index(cell.status), reverse=True)
    gravest = {cell.start: cell for cell in cells if start <= cell.start < end}
    return Lane(
        automation_id=automation_id,
        name=automation.definition.name if automation and automation.definition else None,
        state=automation.state if automation else None,
        next_at=automation.due_at if automation else None,
        cells=tuple(cell for _, cell in sorted(gravest.items())),
    )
