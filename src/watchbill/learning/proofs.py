"""Proofs of verdicts, which are all that learning ever reasons from.

A proof is made afresh in the transaction that relies on it. It exists only for a production run
that is known to have ended, whose snapshot still matches its digest, and whose verdict was given
for that digest and scope. It holds no prompt or output.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import sqlalchemy as sa

from watchbill.automations.definitions import store as definitions
from watchbill.automations.definitions.applied import Scope
from watchbill.automations.states import Mode, RunStatus
from watchbill.automations.tables import runs
from watchbill.base.errors import Refused
from watchbill.base.records import Record
from watchbill.learning.states import Objective
from watchbill.learning.tables import judgements
from watchbill.ledger import Tx
from watchbill.ledger.database import fields_of

EVIDENCE = (RunStatus.SUCCEEDED, RunStatus.FAILED, RunStatus.TIMED_OUT)

_JUDGED_RUNS = (
    sa.select(judgements, runs.c.automation_id)
    .join(runs, runs.c.id == judgements.c.run_id)
    .where(runs.c.mode == Mode.PRODUCTION, runs.c.status.in_(EVIDENCE))
    .where(*(runs.c[name] == judgements.c[name] for name in ("digest", "workspace", "preset")))
)


class Proof(Record):
    run_id: str
    revision: int
    objective: Objective
    digest: str
    automation_id: str
    scope: Scope

    @property
    def missed(self) -> bool:
        return self.objective in (Objective.PARTIAL, Objective.NOT_ACHIEVED)


@dataclass(frozen=True)
class Tally:
    judged: int
    missed: int

    @classmethod
    def of(cls, proofs: Iterable[Proof]) -> "Tally":
        known = [proof for proof in proofs if proof.objective is not Objective.UNKNOWN]
        return cls(len(known), sum(proof.missed for proof in known))

    def __str__(self) -> str:
        return f"{self.missed} of {self.judged} missed"


def of_runs(tx: Tx, run_ids: Iterable[str]) -> dict[str, Proof]:
    """The proofs that can be given now, by run."""
    rows = tx.rows_for(_JUDGED_RUNS, judgements.c.run_id, run_ids)
    snapshots = definitions.load(tx, (row.digest for row in rows))
    frozen = {digest: (each.id, each.workspace, each.preset) for digest, each in snapshots.items()}
    return {
        row.run_id: Proof(**fields_of(Proof, row), scope=Scope(row.workspace, row.preset))
        for row in rows
        if frozen.get(row.digest) == (row.automation_id, row.workspace, row.preset)
    }


def of_run(tx: Tx, run_id: str) -> Proof | None:
    return of_runs(tx, [run_id]).get(run_id)


def require_unchanged(tx: Tx, earlier: Iterable[Proof]) -> None:
    """Refuse unless each of these verdicts still stands. A new comment on one changes nothing."""
    wanted = list(earlier)
    now = of_runs(tx, (proof.run_id for proof in wanted))
    for proof in wanted:
        found = now.get(proof.run_id)
        if found is None or found != proof.but(revision=found.revision):
            message = f"The verdict on the run {proof.run_id[:8]} has changed."
            raise Refused("verdict-changed", message, "Propose it again if it is still wanted.")
