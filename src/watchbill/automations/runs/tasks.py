"""Live work, and the leases that say who holds it.

Each claim raises the task's token, and so does taking a claim away. A holder may renew and commit
for as long as its token is the stored one, however late it is, and never after.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from operator import attrgetter
from typing import NamedTuple

import sqlalchemy as sa

from watchbill.automations.definitions.definition import Definition
from watchbill.automations.receipts import PutOff
from watchbill.automations.states import TASK, Mode, TaskState, Trigger
from watchbill.automations.tables import occurrences, tasks
from watchbill.base.cancel import CancelReason
from watchbill.config.policy import Initiator
from watchbill.ledger import Query, Tx, constant


class Task(NamedTuple):
    seq: int
    id: str
    automation_id: str
    trigger: Trigger
    mode: Mode
    scheduled_at: datetime
    state: TaskState
    keeps_place: bool
    """A replayed slot, a probe or an event, which waits its turn and which overlap never drops."""
    requester: str | None
    """The process that asked for it and alone may claim it. None leaves it to the duty holder."""
    digest: str | None
    """The definition that it runs. None until the first claim, which takes the newest."""
    attempts: int
    """How many attempts have ended."""
    token: int
    not_before: datetime
    lease_ends_at: datetime | None
    started_at: datetime | None
    reservation: str | None
    cancel_reason: CancelReason | None
    put_off: PutOff | None
    """Set from when an attempt is put off until that attempt ends."""

    @property
    def is_active(self) -> bool:
        return self.state is not TaskState.QUEUED

    @property
    def is_production(self) -> bool:
        return self.mode is Mode.PRODUCTION

    @property
    def is_a_slot(self) -> bool:
        """Whether the schedule's next slot would do the same work."""
        return self.trigger is Trigger.SCHEDULE and not self.keeps_place

    @property
    def is_an_event(self) -> bool:
        """Whether nothing would bring it back if it were dropped."""
        return self.trigger is Trigger.EVENT and self.mode is Mode.PRODUCTION

    def charged_at(self, now: datetime) -> datetime:
        """A slot is charged to its own time however late it is. What may wait for long is not."""
        return now if self.trigger is Trigger.BACKFILL or self.is_an_event else self.scheduled_at

    @property
    def initiator(self) -> Initiator:
        return Initiator.FOREGROUND if self.requester else Initiator.BACKGROUND


class Claim(NamedTuple):
    """A task with the definition that was frozen for it."""

    task: Task
    definition: Definition
    digest: str


IS_AN_EVENT = sa.and_(tasks.c.trigger == Trigger.EVENT, tasks.c.mode == Mode.PRODUCTION)
THIS_TASK = tasks.c.id == sa.bindparam("this")
THIS_CLAIM = sa.and_(THIS_TASK, tasks.c.token == sa.bindparam("held"))

_IN_ORDER = tasks.select().order_by(tasks.c.seq)
_BY_ID = Query(tasks.select(), among=tasks.c.id)
_MARK_NAMES = ("id", "token", "not_before", "lease_ends_at", "started_at", "cancel_reason")
"""Each change that matters to the holder of a claim shows in one of these."""
_MARKS = Query(sa.select(*tasks.c[_MARK_NAMES]), among=tasks.c.id)
_marks_of = attrgetter(*_MARK_NAMES)
_OF_AUTOMATIONS = Query(_IN_ORDER, among=tasks.c.automation_id)
_CHANGE = tasks.update().where(THIS_CLAIM)
_CANCEL = tasks.update().where(THIS_TASK, tasks.c.cancel_reason.is_(None))
_REQUEUE = TASK.move(tasks, TaskState.QUEUED).where(THIS_CLAIM)
_REMOVE = constant(tasks.delete().where(THIS_CLAIM))
_MARK_SKIPPED = occurrences.update().where(occurrences.c.id == sa.bindparam("this"))


def fence(task: Task) -> dict[str, object]:
    """The parameters of `THIS_CLAIM`."""
    return {"this": task.id, "held": task.token}


def where(tx: Tx, *conditions: sa.ColumnElement[bool], limit: int | None = None) -> list[Task]:
    return [Task._make(row) for row in tx.rows(_IN_ORDER.where(*conditions).limit(limit))]


def by_id(tx: Tx, ids: Iterable[str]) -> dict[str, Task]:
    return {task.id: task for task in map(Task._make, tx.fetch(_BY_ID, keys=ids))}


def of_automations(tx: Tx, ids: Iterable[str]) -> list[Task]:
    return [Task._make(row) for row in tx.fetch(_OF_AUTOMATIONS, keys=ids)]


def count(tx: Tx, automation_id: str | None = None) -> int:
    own = [] if automation_id is None else [tasks.c.automation_id == automation_id]
    return int(tx.value(sa.select(sa.func.count()).select_from(tasks).where(*own)))


def any_leased(tx: Tx) -> bool:
    return bool(where(tx, tasks.c.lease_ends_at > tx.now, limit=1))


def still_held(tx: Tx, claimed: Sequence[Task]) -> dict[str, Task]:
    """The present state of those claims whose tokens have not been superseded."""
    marks = set(tx.fetch(_MARKS, keys=[task.id for task in claimed]))
    held = {task.id: task for task in claimed}
    changed = [task for task in claimed if _marks_of(task) not in marks]
    stored = by_id(tx, (task.id for task in changed))
    for task in changed:
        if task.id in stored and stored[task.id].token == task.token:
            held[task.id] = stored[task.id]
        else:
            held.pop(task.id, None)
    return held


def renew(tx: Tx, held: Iterable[Task], lease: timedelta) -> None:
    tx.exactly(_CHANGE, [fence(task) | {"lease_ends_at": tx.now + lease} for task in held])


def request_cancel(tx: Tx, active: Iterable[Task], reason: CancelReason) -> None:
    """Record a request, which the holder acts on at its next tick or tool call."""
    tx.each(_CANCEL, [{"this": task.id, "cancel_reason": reason} for task in active])


def requeue(tx: Tx, changed: Sequence[Task]) -> None:
    """Take claims away, and queue their tasks again with the given attempts, time and budget."""
    rows = [
        {
            **fence(task),
            "token": task.token + 1,
            "attempts": task.attempts,
            "not_before": task.not_before,
            "reservation": task.reservation,
            "put_off": task.put_off,
            "started_at": None,
            # A requester keeps its lease while it waits, and a retry keeps its definition.
            "lease_ends_at": task.lease_ends_at if task.requester else None,
            "digest": task.digest if _stays_pinned(task) else None,
        }
        for task in changed
    ]
    tx.exactly(_REQUEUE, rows)


def _stays_pinned(task: Task) -> bool:
    return bool(task.attempts or task.requester or task.mode is Mode.DIRECT)


def stop_putting_off(tx: Tx, automation_ids: Iterable[str]) -> None:
    """Let what was put off be tried now, since what it waited for may no longer matter."""
    waiting = [t for t in of_automations(tx, automation_ids) if t.put_off and t.not_before > tx.now]
    tx.exactly(_CHANGE, [fence(task) | {"not_before": tx.now} for task in waiting])


def remove(tx: Tx, ended: Sequence[Task]) -> None:
    tx.exactly(_REMOVE, [fence(task) for task in ended])


def skip(tx: Tx, untried: Sequence[tuple[Task, str]]) -> None:
    """End tasks without a run, each for its reason."""
    remove(tx, [task for task, _ in untried])
    tx.exactly(_MARK_SKIPPED, [{"this": task.id, "skip_reason": why} for task, why in untried])
