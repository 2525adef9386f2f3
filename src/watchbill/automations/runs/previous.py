"""What an automation's earlier successes leave to its next run."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa

from watchbill.automations import tables as t
from watchbill.automations.definitions import store as definitions
from watchbill.automations.definitions.definition import AgentWork, Definition
from watchbill.automations.executors.executor import Previous
from watchbill.automations.receipts import REPEATED
from watchbill.automations.runs import origins, results
from watchbill.automations.states import Mode, RunStatus, Trigger
from watchbill.ledger import Tx

ANSWERS_SEARCHED = 2000
"""For the last report. An hourly job forgets it after about twelve quiet weeks."""

_IS_TRIAL = sa.exists().where(t.trials.c.run_id == t.runs.c.id)


def mark_trial(tx: Tx, run_id: str) -> None:
    """A file that is run by hand leaves nothing to the runs of the automation with its id."""
    tx.insert(t.trials, [{"run_id": run_id}])


def is_trial(tx: Tx, run_id: str) -> bool:
    return tx.row(t.trials.select().filter_by(run_id=run_id)) is not None


def _successes(definition: Definition) -> sa.Select[Any]:
    return (
        t.runs.select()
        .filter_by(automation_id=definition.id, status=RunStatus.SUCCEEDED, mode=Mode.PRODUCTION)
        # The concatenation keeps the planner on the automation's index, which is the narrow one.
        .where(
            t.runs.c.workspace + "" == definition.workspace, t.runs.c.preset == definition.preset
        )
    )


def slots_done(tx: Tx, definition: Definition, first: datetime, last: datetime) -> set[datetime]:
    slots = _successes(definition).with_only_columns(t.runs.c.scheduled_at)
    slots = slots.where(t.runs.c.trigger.in_([Trigger.SCHEDULE, Trigger.BACKFILL]))
    return {slot for (slot,) in tx.rows(slots.where(t.runs.c.scheduled_at.between(first, last)))}


def before(tx: Tx, definition: Definition, slot: datetime) -> Previous | None:
    """For a backfill: the last success as that slot would have found it."""
    earlier = _successes(definition).where(t.runs.c.scheduled_at < slot, ~_IS_TRIAL)
    last = tx.value(earlier.with_only_columns(sa.func.max(t.runs.c.scheduled_at)))
    return Previous(started_at=last, context_digest=None) if last else None


def find(tx: Tx, definition: Definition, *, for_trial: bool) -> Previous | None:
    """From the successful production runs in the same scope. A backfill is about the past."""
    successes = _successes(definition).where(t.runs.c.trigger != Trigger.BACKFILL)
    successes = successes.order_by(t.runs.c.seq.desc())
    if not for_trial:
        successes = successes.where(~_IS_TRIAL)
    last = tx.row(successes.limit(1))
    if last is None:
        return None
    if last.trigger is Trigger.MANUAL and (continued := origins.continued_by(tx, last.id)):
        # It has seen only what there was when the first of those began.
        last = tx.execute(t.runs.select().filter_by(id=continued[0])).one()
    then = definitions.load(tx, [last.digest]).get(last.digest)
    remembers = isinstance(definition.work, AgentWork) and definition.work.remember_last
    output, reported_at = _last_report(tx, definition, successes) if remembers else (None, None)
    return Previous(
        started_at=last.started_at,
        context_digest=last.context_digest if then and then.work == definition.work else None,
        output=output,
        reported_at=reported_at,
    )


def _last_report(
    tx: Tx, definition: Definition, successes: sa.Select[Any]
) -> tuple[str | None, datetime | None]:
    answers = (
        successes.with_only_columns(t.runs.c.id, t.runs.c.started_at, t.runs.c.diagnostic)
        .add_columns(t.results.c.preview)
        .join(t.results, t.results.c.run_id == t.runs.c.id)
        .where(t.results.c.preview != "")
    )
    # The first page nearly always has it.
    for limit in (10, ANSWERS_SEARCHED):
        is_superseded = False
        for row in tx.rows(answers.limit(limit)):
            if definition.is_silence_marker(row.preview):
                is_superseded = True
            elif row.diagnostic.code != REPEATED and (result := results.load(tx, row.id)):
                return result.output, None if is_superseded else row.started_at
    return None, None
