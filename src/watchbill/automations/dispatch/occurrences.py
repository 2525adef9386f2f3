"""Recording occurrences. The id is derived, so a slot or a key can occur only once."""

from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

import sqlalchemy as sa

from watchbill.automations.dispatch import outcomes
from watchbill.automations.dispatch.overlap import Live, rule_on_arrival
from watchbill.automations.runs import tasks
from watchbill.automations.states import Mode, Skip, TaskState, Trigger
from watchbill.automations.tables import occurrences
from watchbill.automations.tables import tasks as task_table
from watchbill.automations.write_context import WriteContext
from watchbill.base.cancel import CancelReason
from watchbill.base.digests import derive_id
from watchbill.config.automations import Overlap
from watchbill.ledger import Query, Tx, duty
from watchbill.schedule import Missed

_IDS = Query(sa.select(occurrences.c.id), among=occurrences.c.id)


class Arrival(NamedTuple):
    id: str
    automation_id: str
    trigger: Trigger
    scheduled_at: datetime
    overlap: Overlap
    mode: Mode = Mode.PRODUCTION
    keeps_place: bool = False
    requester: str | None = None
    digest: str | None = None


@dataclass(frozen=True)
class Gap:
    """Slots that get no run, however many, as one row."""

    automation_id: str
    missed: Missed
    reason: Skip


def occurrence_id(automation_id: str, trigger: Trigger, key: datetime | str) -> str:
    return derive_id(automation_id, trigger, key if isinstance(key, str) else _spelled(key))


@lru_cache(maxsize=64)  # What is due together mostly has the same slot.
def _spelled(slot: datetime) -> str:
    return slot.astimezone(UTC).isoformat()


def enqueue(ctx: WriteContext, arrivals: Sequence[Arrival]) -> Container[str]:
    """Record occurrences and queue their tasks. Returns those that the overlap rule dropped.

    A known id is ignored.
    """
    tx = ctx.tx
    known = _known(tx, [arrival.id for arrival in arrivals])
    fresh = [arrival for arrival in arrivals if arrival.id not in known]
    automation_ids = (arrival.automation_id for arrival in fresh)
    live = [task for task in tasks.of_automations(tx, automation_ids) if task.is_production]
    live = _clear_of_put_off(ctx, fresh, live)
    if any(arrival.requester for arrival in fresh) and not duty.current(tx).is_held(tx.now):
        # With no daemon, what is queued for one is going nowhere, and is in nobody's way.
        live = [task for task in live if task.is_active or task.requester]
    dropped, cancelled = _apply_overlap(fresh, live)

    noticed = [_occurrence_row(each, dropped.get(each.id)) for each in fresh]
    tx.insert(occurrences, noticed, noticed_at=tx.now, slots=1)
    queued = [_task_row(ctx, each) for each in fresh if each.id not in dropped]
    tx.insert(task_table, queued, state=TaskState.QUEUED, attempts=0, token=0, not_before=tx.now)
    outcomes.drop(ctx, [(task, dropped[task.id]) for task in live if task.id in dropped])
    tasks.request_cancel(tx, [t for t in live if t.id in cancelled], CancelReason.SUPERSEDED)
    return dropped


def record_gaps(tx: Tx, gaps: Sequence[Gap]) -> None:
    rows = {
        occurrence_id(gap.automation_id, Trigger.SCHEDULE, gap.missed.first): {
            "automation_id": gap.automation_id,
            "trigger": Trigger.SCHEDULE,
            "scheduled_at": gap.missed.first,
            "noticed_at": tx.now,
            "skip_reason": gap.reason,
            "slots": gap.missed.count,
            "last_slot": gap.missed.last,
        }
        for gap in gaps
    }
    known = _known(tx, list(rows))
    # After the clock is set back, a gap can begin at a slot that has its record already.
    renamed = {
        derive_id(id_, str(row["last_slot"])) if id_ in known else id_: row
        for id_, row in rows.items()
        if id_ not in known or row["slots"] != 1
    }
    known = _known(tx, list(renamed.keys() - rows.keys()))
    tx.insert(occurrences, [{"id": id_, **row} for id_, row in renamed.items() if id_ not in known])


def _known(tx: Tx, ids: Sequence[str]) -> set[str]:
    return {id_ for (id_,) in tx.fetch(_IDS, keys=ids)}


def _clear_of_put_off(
    ctx: WriteContext, arrivals: Sequence[Arrival], live: Sequence[tasks.Task]
) -> list[tasks.Task]:
    """What is put off is in no newcomer's way. A slot is put off only until the next one."""
    waiting = [task for task in live if task.put_off and not task.is_active]
    if waiting:
        due = {each.automation_id for each in arrivals if each.trigger is Trigger.SCHEDULE}
        lost = [task for task in waiting if task.is_a_slot and task.automation_id in due]
        outcomes.drop(ctx, [(task, Skip.SUPERSEDED) for task in lost])
    return [task for task in live if task.is_active or not task.put_off]


def _apply_overlap(
    arrivals: Sequence[Arrival], live: Sequence[tasks.Task]
) -> tuple[dict[str, Skip], set[str]]:
    """Which tasks, old or new, are dropped and why, and which are asked to stop."""
    if not live and len({arrival.automation_id for arrival in arrivals}) == len(arrivals):
        return {}, set()
    queues = defaultdict(list)
    for task in live:
        entry = Live(task.id, task.is_active, task.attempts > 0, task.keeps_place)
        queues[task.automation_id].append(entry)
    dropped: dict[str, Skip] = {}
    cancelled: set[str] = set()
    for arrival in arrivals:
        if arrival.mode is not Mode.PRODUCTION:
            continue
        queue = queues[arrival.automation_id]
        if queue and not arrival.keeps_place:
            ruling = rule_on_arrival(arrival.overlap, queue)
            if not ruling.admit:
                dropped[arrival.id] = Skip.OVERLAP
                continue
            dropped.update(dict.fromkeys(ruling.drop, ruling.drop_reason))
            cancelled.update(ruling.cancel)
            queue[:] = [entry for entry in queue if entry.id not in ruling.drop]
        queue.append(Live(arrival.id, keeps_place=arrival.keeps_place))
    return dropped, cancelled


def _occurrence_row(arrival: Arrival, skip_reason: Skip | None) -> dict[str, object]:
    return {
        "id": arrival.id,
        "automation_id": arrival.automation_id,
        "trigger": arrival.trigger,
        "scheduled_at": arrival.scheduled_at,
        "skip_reason": skip_reason,
        "last_slot": arrival.scheduled_at,
    }


def _task_row(ctx: WriteContext, arrival: Arrival) -> dict[str, object]:
    lease_ends_at = ctx.tx.now + ctx.config.scheduler.task_lease if arrival.requester else None
    return {
        "id": arrival.id,
        "automation_id": arrival.automation_id,
        "trigger": arrival.trigger,
        "mode": arrival.mode,
        "scheduled_at": arrival.scheduled_at,
        "keeps_place": arrival.keeps_place,
        "requester": arrival.requester,
        "digest": arrival.digest,
        "lease_ends_at": lease_ends_at,
    }
