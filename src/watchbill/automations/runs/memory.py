"""An automation's notes: what its runs asked to remember, as the owner has left it.

Notes belong to an id in one workspace, so a namesake elsewhere never sees them. A run changes only
the notes that it names, so what the owner does to the others while it runs stands.
"""

from collections.abc import Sequence
from datetime import datetime

import sqlalchemy as sa

from watchbill.agents.journal import Outcome
from watchbill.agents.tools import REMEMBER
from watchbill.agents.tools.remember import Remember
from watchbill.automations.definitions import applied
from watchbill.automations.definitions.definition import Definition
from watchbill.automations.receipts import Receipt
from watchbill.automations.runs import history, journal, previous
from watchbill.automations.runs.tasks import Claim
from watchbill.automations.states import AutomationState
from watchbill.automations.tables import memory, runs
from watchbill.base.errors import BadInput
from watchbill.base.records import Record
from watchbill.ledger import Tx
from watchbill.ledger.schema import storable
from watchbill.policy import audit


class Note(Record):
    name: str
    text: str
    run_id: str | None
    """The run that wrote it. None for the owner."""
    written_at: datetime


class Memory(Record):
    automation_id: str
    workspace: str
    notes: tuple[Note, ...]
    """Oldest first."""

    @property
    def texts(self) -> dict[str, str]:
        return {note.name: note.text for note in self.notes}


def given_to(tx: Tx, definition: Definition) -> dict[str, str]:
    """By name, the notes that a run starts with."""
    if REMEMBER not in definition.tools:
        return {}
    return _load(tx, definition.id, definition.workspace).texts


def keep(tx: Tx, ended: Sequence[tuple[Claim, Receipt]]) -> None:
    """Keep what each successful run asked to, but not on an earlier try that came to nothing."""
    for claim, receipt in ended:
        task, definition, _ = claim
        has_answered = task.is_production and receipt.prompt_sent and not receipt.failure
        if not has_answered or REMEMBER not in definition.tools or _is_trial(tx, claim):
            continue
        for call in journal.calls_of_last_try(tx, task.id, Outcome.RETURNED):
            if call.tool == REMEMBER:
                note = Remember.model_validate(call.arguments)
                _write(tx, definition.id, definition.workspace, note, task.id)


def find(tx: Tx, typed: str) -> Memory:
    """That of an applied automation, or else of the file that last ran under this id."""
    automation_id = history.whose(tx, typed)
    if automation := applied.by_id(tx, [automation_id]).get(automation_id):
        return _load(tx, automation_id, automation.scope.workspace)
    latest = sa.select(runs.c.workspace).filter_by(automation_id=automation_id)
    return _load(tx, automation_id, tx.value(latest.order_by(runs.c.seq.desc()).limit(1)) or "")


def edit(tx: Tx, typed: str, name: str, text: str) -> Memory:
    """For the owner: add or replace a note, or with no text delete it."""
    found, note = find(tx, typed), Remember(name=storable(name), text=storable(text))
    if objection := note.objection(found.texts):
        remedy = f"`watchbill memory {found.automation_id}` lists the notes."
        raise BadInput("invalid-note", objection, remedy)
    _write(tx, found.automation_id, found.workspace, note, None)
    return _audited(tx, found, "edit")


def clear(tx: Tx, typed: str) -> Memory:
    found = find(tx, typed)
    own = memory.delete().filter_by(automation_id=found.automation_id, workspace=found.workspace)
    tx.execute(own)
    return _audited(tx, found, "clear")


def _is_trial(tx: Tx, claim: Claim) -> bool:
    """Whether this is a file that was run by hand under the id of an applied automation."""
    task = claim.task
    namesake = applied.by_id(tx, [task.automation_id]).get(task.automation_id)
    if namesake is None or namesake.state is AutomationState.DELETED:
        return False
    return previous.is_trial(tx, task.id)


def _load(tx: Tx, automation_id: str, workspace: str) -> Memory:
    query = (
        sa.select(*(memory.c[name] for name in Note.model_fields))
        .filter_by(automation_id=automation_id, workspace=workspace)
        .order_by(memory.c.written_at, memory.c.name)
    )
    notes = tuple(Note(**row._mapping) for row in tx.rows(query))
    return Memory(automation_id=automation_id, workspace=workspace, notes=notes)


def _write(tx: Tx, automation_id: str, workspace: str, note: Remember, run_id: str | None) -> None:
    key = {"automation_id": automation_id, "workspace": workspace, "name": note.key}
    tx.execute(memory.delete().filter_by(**key))
    if text := note.text.strip():
        tx.insert(memory, [key], text=text, run_id=run_id, written_at=tx.now)


def _audited(tx: Tx, changed: Memory, action: str) -> Memory:
    audit.record(tx, [audit.Event(audit.OWNER, action, f"memory:{changed.automation_id}", "done")])
    return _load(tx, changed.automation_id, changed.workspace)
