"""The record of verdicts, and the one judgement of each run that follows from it.

Each verdict says which revision its giver saw, and replaces every verdict up to that one. Those
that nothing has replaced were given independently of each other: if they agree, that is the run's
objective, and otherwise there is a conflict, which counts as `unknown`.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

import sqlalchemy as sa

from watchbill.automations.runs import history
from watchbill.automations.runs.history import FullRun, Run
from watchbill.automations.states import Mode, RunStatus, TaskState
from watchbill.automations.tables import runs
from watchbill.base.errors import BadInput, Refused
from watchbill.base.records import Record
from watchbill.delivery.outbox import DeliveryState
from watchbill.learning import proofs
from watchbill.learning.states import Objective, Verdict
from watchbill.learning.tables import judgements, verdicts
from watchbill.ledger import Tx
from watchbill.policy import audit, owners

MAX_COMMENT_LENGTH = 2000


class Entry(Record):
    revision: int
    saw_revision: int
    verdict: Verdict
    comment: str
    at: datetime


class Standing(Record):
    """A run's three independent statuses."""

    run_id: str
    automation_id: str
    execution: RunStatus | TaskState
    objective: Objective
    delivery: DeliveryState | None
    revision: int
    """0 until the first verdict."""
    conflict: bool
    is_evidence: bool
    """False for a run that was cancelled or ended `unknown`, whatever its verdict."""
    verdicts: tuple[Entry, ...]
    effects: tuple[str, ...] = ()
    """What the verdict that was just given did to promotions and their schedules."""


class JudgedRun(Run):
    objective: Objective | None
    """`unknown` until the owner judges it. A preview has none."""


class JudgedFullRun(FullRun, JudgedRun):
    pass


def judgeable(tx: Tx, typed: str) -> FullRun:
    """The finished production run that is meant."""
    run = history.full(tx, history.expand_id(tx, typed))
    if run.mode is not Mode.PRODUCTION:
        what = f"a {run.mode.replace('-', ' ')}" if run.mode.is_practice else "of no automation"
        message = f"The run {run.run_id[:8]} was {what}, so it teaches nothing."
        raise Refused("preview-run", message, "Judge a production run: `watchbill history`.")
    if run.ended_at is None:
        raise Refused("run-unfinished", f"The run {run.run_id[:8]} has not ended.", "Wait for it.")
    return run


def record(tx: Tx, run: Run, verdict: Verdict, comment: str, saw_revision: int | None) -> bool:
    """Append a verdict, and say whether it was news. With no `saw_revision`, it corrects all."""
    if len(comment) > MAX_COMMENT_LENGTH:
        message = f"The comment is longer than {MAX_COMMENT_LENGTH:,} characters."
        raise BadInput("comment-too-long", message, "Shorten it.")
    owner = owners.require_paired(tx)
    earlier = _entries(tx, run.run_id)
    saw = len(earlier) if saw_revision is None else saw_revision
    if not 0 <= saw <= len(earlier):
        message = f"The verdict on {run.run_id[:8]} is at revision {len(earlier)}, not {saw}."
        raise BadInput("unknown-revision", message, "Give the revision that you saw, or none.")
    entry = Entry(
        revision=len(earlier) + 1, saw_revision=saw, verdict=verdict, comment=comment, at=tx.now
    )
    if _repeats(entry, earlier):
        return False

    tx.insert(verdicts, [{"run_id": run.run_id, "owner_version": owner.version, **dict(entry)}])
    objective, conflict = _project([*earlier, entry])
    snapshot = sa.select(runs.c.digest, runs.c.workspace, runs.c.preset).filter_by(id=run.run_id)
    judgement = {"revision": entry.revision, "objective": objective, "conflict": conflict}
    tx.put(judgements, {"run_id": run.run_id, **judgement, **tx.rows(snapshot)[0]._mapping})
    detail = f"revision {entry.revision}"
    audit.record(tx, [audit.Event(audit.OWNER, "verdict", f"run:{run.run_id}", verdict, detail)])
    return True


def standing(tx: Tx, run: Run) -> Standing:
    entries = _entries(tx, run.run_id)
    objective, conflict = _project(entries)
    return Standing(
        run_id=run.run_id,
        automation_id=run.automation_id,
        execution=run.status,
        objective=objective,
        delivery=run.delivery,
        revision=len(entries),
        conflict=conflict,
        is_evidence=run.mode is Mode.PRODUCTION and run.status in proofs.EVIDENCE,
        verdicts=tuple(entries),
    )


def objectives(tx: Tx, run_ids: Iterable[str]) -> dict[str, Objective]:
    """For lists of runs. One that was never judged is left out."""
    rows = tx.rows_for(judgements.select(), judgements.c.run_id, run_ids)
    return {row.run_id: row.objective for row in rows}


def judged(tx: Tx, listed: Sequence[Run]) -> list[JudgedRun]:
    known = objectives(tx, (run.run_id for run in listed))
    return [JudgedRun(**vars(run), objective=_objective_of(run, known)) for run in listed]


def judged_in_full(tx: Tx, run: FullRun) -> JudgedFullRun:
    return JudgedFullRun(**vars(run), objective=_objective_of(run, objectives(tx, [run.run_id])))


def comments(tx: Tx, run_id: str) -> list[str]:
    """What the owner said with the verdicts that stand."""
    return [entry.comment for entry in _in_force(_entries(tx, run_id)) if entry.comment]


def _objective_of(run: Run, known: Mapping[str, Objective]) -> Objective | None:
    return None if run.mode is not Mode.PRODUCTION else known.get(run.run_id, Objective.UNKNOWN)


def _entries(tx: Tx, run_id: str) -> list[Entry]:
    query = sa.select(*(verdicts.c[name] for name in Entry.model_fields)).filter_by(run_id=run_id)
    return [Entry(**row._mapping) for row in tx.rows(query.order_by(verdicts.c.revision))]


def _in_force(entries: Sequence[Entry]) -> list[Entry]:
    replaced_up_to = max((entry.saw_revision for entry in entries), default=0)
    return [entry for entry in entries if entry.revision > replaced_up_to]


def _project(entries: Sequence[Entry]) -> tuple[Objective, bool]:
    """The objective, and whether there is a conflict."""
    said = {entry.verdict for entry in _in_force(entries)}
    if len(said) != 1 or Verdict.WITHDRAW in said:
        return Objective.UNKNOWN, len(said) > 1
    return Objective(said.pop()), False


def _repeats(entry: Entry, earlier: Sequence[Entry]) -> bool:
    """Whether it is a request sent twice, or says only what already stands."""
    said = (entry.saw_revision, entry.verdict, entry.comment)
    if any((each.saw_revision, each.verdict, each.comment) == said for each in earlier):
        return True
    if not earlier:
        return entry.verdict is Verdict.WITHDRAW
    return all(
        each.verdict is entry.verdict and entry.comment in ("", each.comment)
        for each in _in_force(earlier)
    )
