"""Reading what has run, what is running and what was skipped. It goes by each run's snapshot."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from watchbill.agents.turn import Usage
from watchbill.automations import tables as t
from watchbill.automations.definitions import applied
from watchbill.automations.definitions import store as definitions
from watchbill.automations.definitions.applied import Scope
from watchbill.automations.definitions.definition import Definition
from watchbill.automations.receipts import NO_RESULT, Diagnostic, Result
from watchbill.automations.runs import journal, payloads, results, tasks
from watchbill.automations.runs.journal import JournalLine
from watchbill.automations.states import Mode, RunStatus, TaskState, Trigger
from watchbill.base.errors import BadInput
from watchbill.base.records import Record
from watchbill.changes import store as work
from watchbill.changes.decisions import Decision
from watchbill.changes.held_calls import HeldCall
from watchbill.delivery import outbox
from watchbill.delivery.outbox import DeliveryState
from watchbill.ledger import Tx
from watchbill.ledger.database import Row
from watchbill.ledger.prefixes import expand
from watchbill.ledger.schema import storable


class Run(Record):
    """A run's outcome, or the state of one that has not ended yet."""

    run_id: str
    automation_id: str
    status: RunStatus | TaskState
    scheduled_at: datetime
    started_at: datetime | None
    ended_at: datetime | None = None
    late: bool = False
    trigger: Trigger
    event: str | None = None
    """The name of the event that it is for, such as `github issues.opened`. It is untrusted."""
    mode: Mode
    digest: str | None
    attempts: int
    diagnostic: Diagnostic | None = None
    usage: Usage | None = None
    """Over all its attempts, as are the diagnostic's side effects."""
    reported_usage: Usage | None = None
    """The part that is known, when the whole is not."""
    preview: str = ""
    """The start of the output."""
    delivery: DeliveryState | None = None
    delivery_reason: str | None = None


class Attempt(Record):
    number: int
    status: RunStatus
    started_at: datetime | None
    ended_at: datetime
    diagnostic: Diagnostic
    usage: Usage


class FullRun(Result, Run):
    """A run with its whole result, and with what it was allowed to do."""

    result_stored: bool
    """False before the end, after pruning, and when it could not be written."""
    attempt_log: tuple[Attempt, ...]
    definition: Definition | None
    journal: tuple[JournalLine, ...] = ()
    sandbox: tuple[str, ...] = ()
    """That it was off, or what it refused and which key would allow that."""
    held_calls: tuple[HeldCall, ...] = ()
    decision: Decision | None = None
    """How its changes stand with the owner."""


class Progress(Record):
    """How a run stands, and the next part of its journal."""

    run: Run
    journal: tuple[JournalLine, ...]
    is_abandoned: bool
    """Whether it is running by the ledger, though its process has stopped renewing its lease."""


@dataclass(frozen=True)
class Skipped:
    automation_id: str
    reason: str
    slots: int
    scheduled_at: datetime
    last_slot: datetime
    noticed_at: datetime
    trigger: Trigger
    id: str


_RUNS = sa.select(t.runs, t.results.c.preview).outerjoin(
    t.results, t.results.c.run_id == t.runs.c.id
)


def whose(tx: Tx, typed: str) -> str:
    """The automation that is meant, which may be one that was only ever run from its file."""
    exact = storable(typed.strip())
    return exact if recent(tx, exact, 1) else applied.find(tx, typed, deleted=True).id


def recent(tx: Tx, automation_id: str | None, limit: int | None) -> list[Run]:
    """Live work, and then the newest runs."""
    going = live(tx, automation_id, limit)
    return going + ended(tx, limit and limit - len(going), automation_id=automation_id)


def live(tx: Tx, automation_id: str | None, limit: int | None) -> list[Run]:
    own = [t.tasks.c.automation_id == automation_id] if automation_id is not None else []
    return _named(tx, [_going(task) for task in reversed(tasks.where(tx, *own, limit=limit))])


def ended(
    tx: Tx,
    limit: int | None,
    *,
    automation_id: str | None = None,
    scope: Scope | None = None,
    run_id: str | None = None,
    after: str | None = None,
    unsuccessful: bool = False,
    with_cancelled: bool = True,
    since: datetime | None = None,
) -> list[Run]:
    """Finished runs, newest first, going on after the run with the id `after`."""
    wanted = {"automation_id": automation_id, "id": run_id, **(vars(scope) if scope else {})}
    conditions = [t.runs.c[name] == value for name, value in wanted.items() if value is not None]
    if scope:  # An agent's view. The owner's brief may hold files from anywhere.
        conditions.append(t.runs.c.mode != Mode.DIRECT)
    if after:
        last = tx.value(sa.select(t.runs.c.seq).filter_by(id=storable(after)))
        conditions.append(t.runs.c.seq < (last or 0))
    if unsuccessful:  # As the partial index spells it.
        conditions.append(t.runs.c.status != sa.literal_column("'succeeded'"))
    if not with_cancelled:
        conditions.append(t.runs.c.status != RunStatus.CANCELLED)
    if since:  # The lowest number ends the walk, which would else go through all of history.
        lately = t.runs.c.ended_at >= since
        first = tx.value(sa.select(sa.func.min(t.runs.c.seq + 0)).where(lately))
        conditions += [lately, t.runs.c.seq >= first if first else sa.false()]
    rows = tx.rows(_RUNS.where(*conditions).order_by(t.runs.c.seq.desc()).limit(limit))
    deliveries = outbox.result_states(tx, (row.id for row in rows))
    found = []
    for row in rows:
        delivery, reason = deliveries.get(row.id, (None, None))
        stored = {name: value for name, value in row._mapping.items() if name in Run.model_fields}
        extra = {"preview": row.preview or "", "delivery": delivery, "delivery_reason": reason}
        found.append(Run(run_id=row.id, **stored | extra))
    return _named(tx, found)


def with_verbatim_output(tx: Tx, run_ids: Iterable[str]) -> set[str]:
    """Those of these runs whose output is to be shown character for character."""
    rows = tx.rows(sa.select(t.runs.c.id, t.runs.c.digest).where(t.runs.c.id.in_(list(run_ids))))
    found = definitions.load(tx, {row.digest for row in rows if row.digest})
    return {row.id for row in rows if row.digest in found and found[row.digest].has_verbatim_output}


def expand_id(tx: Tx, typed: str) -> str:
    return expand(tx, t.occurrences.c.id, typed.lower(), "run", "`watchbill history` lists them.")


def brief(tx: Tx, run_id: str) -> Run:
    """One run, without its result."""
    going = [_going(task) for task in tasks.by_id(tx, [run_id]).values()]
    found = _named(tx, going) or ended(tx, 1, run_id=run_id)
    if not found:
        message = f"{run_id} was skipped, so it never ran."
        raise BadInput("not-found", message, "`watchbill why ID` says why.")
    return found[0]


def full(tx: Tx, run_id: str) -> FullRun:
    run = brief(tx, run_id)
    result = results.load(tx, run_id)
    columns = [t.attempts.c[name] for name in Attempt.model_fields]
    log = sa.select(*columns).where(t.attempts.c.run_id == run_id).order_by(t.attempts.c.number)
    shown = dict(run) | dict(result or NO_RESULT)
    if lines := journal.read(tx, run_id):
        shown["tool_calls"] = journal.tool_calls(lines, is_live=run.ended_at is None)
        shown["transcript"] = journal.transcript(lines)
        if run.ended_at is None:
            shown["reported_usage"] = journal.reported_usage(lines)
    held = work.find(tx, run_id)
    return FullRun(
        **shown,
        decision=held.decision if held else None,
        journal=tuple(lines),
        sandbox=journal.notes(lines, "sandbox-"),
        held_calls=held.calls if held else (),
        result_stored=result is not None,
        attempt_log=tuple(Attempt(**row._mapping) for row in tx.rows(log)),
        definition=definitions.load(tx, [run.digest]).get(run.digest) if run.digest else None,
    )


def progress(tx: Tx, run_id: str, after: int = 0, limit: int | None = None) -> Progress:
    lines = journal.read(tx, run_id, after=after, limit=limit)
    task = tasks.by_id(tx, [run_id]).get(run_id)
    lease_ends_at = task.lease_ends_at if task and task.state is TaskState.RUNNING else None
    is_abandoned = lease_ends_at is not None and lease_ends_at <= tx.now
    return Progress(run=brief(tx, run_id), journal=tuple(lines), is_abandoned=is_abandoned)


def skipped(tx: Tx, automation_id: str, limit: int) -> list[Skipped]:
    """The newest occurrences that got no run."""
    query = (
        t.occurrences.select()
        .where(t.occurrences.c.automation_id == automation_id)
        .where(t.occurrences.c.skip_reason.is_not(None))
        .order_by(t.occurrences.c.scheduled_at.desc())
        .limit(limit)
    )
    return [_skipped(row) for row in tx.rows(query)]


def find_skipped(tx: Tx, run_id: str) -> Skipped | None:
    row = tx.row(t.occurrences.select().filter_by(id=run_id))
    return _skipped(row) if row and row.skip_reason else None


def skip_reason(tx: Tx, occurrence_id: str) -> str | None:
    query = sa.select(t.occurrences.c.skip_reason).where(t.occurrences.c.id == occurrence_id)
    reason: str | None = tx.value(query)
    return reason


def _skipped(row: Row) -> Skipped:
    times = (row.scheduled_at, row.last_slot, row.noticed_at)
    return Skipped(row.automation_id, row.skip_reason, row.slots, *times, row.trigger, row.id)


def _named(tx: Tx, runs: list[Run]) -> list[Run]:
    names = payloads.names_of(tx, (run.run_id for run in runs if run.trigger is Trigger.EVENT))
    return [run.but(event=names[run.run_id]) if run.run_id in names else run for run in runs]


def _going(task: tasks.Task) -> Run:
    return Run(
        run_id=task.id,
        automation_id=task.automation_id,
        status=task.state,
        scheduled_at=task.scheduled_at,
        started_at=task.started_at,
        trigger=task.trigger,
        mode=task.mode,
        digest=task.digest,
        attempts=task.attempts + task.is_active,
    )
