"""Episodes: one for each judged run, which files its verdict under an automation and a scope.

An episode counts only while it is at its verdict's present revision and that verdict can be proven,
so a queue that lags behind can delay a conclusion but never cause a wrong one.
"""

from dataclasses import dataclass

import sqlalchemy as sa

from watchbill.automations.definitions import store as definitions
from watchbill.automations.definitions.applied import Scope
from watchbill.automations.definitions.definition import AgentWork, Definition
from watchbill.automations.states import Trigger
from watchbill.automations.tables import runs
from watchbill.base.digests import derive_id
from watchbill.base.errors import Refused
from watchbill.learning import proofs
from watchbill.learning.proofs import Proof
from watchbill.learning.tables import episodes
from watchbill.ledger import Tx


@dataclass(frozen=True)
class Episode:
    run_id: str
    revision: int
    run_seq: int
    automation_id: str
    workspace: str
    preset: str
    prompted: bool
    """Whether the work has a prompt, which advice could improve."""
    manual_work: str | None
    """For a run that the owner started: an id that all runs of the same work share."""

    @property
    def scope(self) -> Scope:
        return Scope(self.workspace, self.preset)


def project(tx: Tx, run_id: str) -> Episode:
    """Bring a run's episode up to its present verdict."""
    proof = proofs.of_run(tx, run_id)
    if proof is None:
        message = f"The verdict on {run_id[:8]} does not match its run's snapshot."
        raise Refused("no-proof", message, "Apply its file again, or restore a backup.")
    run = tx.rows(sa.select(runs.c.seq, runs.c.trigger).filter_by(id=run_id))[0]
    definition = definitions.load(tx, [proof.digest])[proof.digest]
    episode = Episode(
        run_id,
        proof.revision,
        run.seq,
        proof.automation_id,
        definition.workspace,
        definition.preset,
        prompted=isinstance(definition.work, AgentWork),
        manual_work=work_id(definition) if run.trigger is Trigger.MANUAL else None,
    )
    tx.put(episodes, vars(episode))
    return episode


def work_id(definition: Definition) -> str:
    return derive_id(definition.workspace, definition.preset, definition.work.model_dump_json())


def proven(tx: Tx, *conditions: sa.ColumnElement[bool], limit: int | None = None) -> list[Proof]:
    """The proofs of the newest episodes that meet these conditions, newest first."""
    query = episodes.select().where(*conditions).order_by(episodes.c.run_seq.desc()).limit(limit)
    rows = tx.rows(query)
    now = proofs.of_runs(tx, (row.run_id for row in rows))
    return [
        now[row.run_id]
        for row in rows
        if row.run_id in now and now[row.run_id].revision == row.revision
    ]
