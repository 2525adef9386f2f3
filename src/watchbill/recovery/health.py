"""What the health report says about recovery."""

from collections.abc import Iterator

import sqlalchemy as sa

from watchbill.base.findings import MAX_OF_A_KIND, Finding
from watchbill.base.phrases import count
from watchbill.base.records import Record
from watchbill.ledger import Tx
from watchbill.recovery import attestation
from watchbill.recovery.attestation import Attestation
from watchbill.recovery.states import RunState, StepState
from watchbill.recovery.tables import runs, steps

REFUSED = "recovery-refused"
STALE = "recovery-stale"


class RecoveryCounters(Record):
    attestation: Attestation
    runs_in_progress: int
    steps_in_progress: int
    stale_runs: int
    """Those that are past their deadline, and have not ended."""
    stale_steps: int


def examine(tx: Tx) -> tuple[RecoveryCounters, list[Finding]]:
    timely_runs, stale_runs = _unfinished(tx, runs, RunState.RUNNING)
    timely_steps, stale_steps = _unfinished(tx, steps, StepState.INTENDED)
    counters = RecoveryCounters(
        attestation=attestation.current(tx),
        runs_in_progress=timely_runs,
        steps_in_progress=timely_steps,
        stale_runs=stale_runs,
        stale_steps=stale_steps,
    )
    return counters, list(_findings(counters))


def _unfinished(tx: Tx, table: sa.Table, state: str) -> tuple[int, int]:
    stale = table.c.deadline <= tx.now
    tally = sa.select(sa.func.count().filter(~stale), sa.func.count().filter(stale))
    in_time, overdue = tx.rows(tally.where(table.c.state == state))[0]
    return in_time, overdue


def _findings(counters: RecoveryCounters) -> Iterator[Finding]:
    refused = [job for job in counters.attestation.jobs if job.state == attestation.REFUSED]
    for job in refused[:MAX_OF_A_KIND]:
        yield Finding(
            code=REFUSED,
            subject=job.id,
            message=f"The recovery job {job.id} was refused, so it does not run.",
            remedy="`watchbill recovery status` says why, and what to do.",
        )
    if counters.stale_runs or counters.stale_steps:
        overdue = f"{count(counters.stale_runs, 'run')} and {count(counters.stale_steps, 'step')}"
        yield Finding(
            code=STALE,
            message=f"Recovery has {overdue} unfinished past their deadline.",
            remedy="Start `watchbill serve`, which ends them without acting.",
        )
