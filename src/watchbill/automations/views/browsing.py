"""Reading a page at a time. Each query stops at its limit, however much there is beyond it."""

from collections.abc import Iterable

import sqlalchemy as sa

from watchbill.automations import tables as t
from watchbill.automations.definitions import applied
from watchbill.automations.definitions.applied import Automation
from watchbill.automations.incidents import circuits, incidents
from watchbill.automations.incidents.incidents import Incident
from watchbill.automations.runs import history
from watchbill.automations.runs.history import Run
from watchbill.automations.states import (
    AutomationState,
    CircuitState,
    IncidentState,
    Mode,
    RunStatus,
)
from watchbill.base.errors import BadInput
from watchbill.base.matching import fold
from watchbill.ledger import Tx
from watchbill.ledger.schema import storable

_UNRESOLVED = t.incidents.c.state.in_([IncidentState.OPEN, IncidentState.RECOVERING])


def automation(tx: Tx, automation_id: str, *, deleted: bool = False) -> Automation:
    """By its whole id. A program's request must not reach a neighbour, or learn of one."""
    wanted = storable(automation_id)
    found = applied.by_id(tx, [wanted]).get(wanted)
    if found is None or (found.state is AutomationState.DELETED and not deleted):
        message = f"There is no automation {wanted[:80]!r}."
        raise BadInput("not-found", message, "Give its whole id. `watchbill list` shows them.")
    return found


def automations(
    tx: Tx,
    limit: int,
    *,
    after: str | None = None,
    containing: str = "",
    state: AutomationState | None = None,
) -> list[Automation]:
    """By id. Deleted ones are left out unless they are asked for."""
    table = t.automations.c
    wanted = table.state == state if state else table.state != AutomationState.DELETED
    query = sa.select(table.id).where(wanted).order_by(table.id)
    if after:
        query = query.where(table.id > storable(after))
    part = fold(containing.strip())
    rows = tx.rows(query if part else query.limit(limit))
    ids = [row.id for row in rows if part in fold(row.id)][:limit]
    found = applied.by_id(tx, ids)
    return [found[each] for each in ids]


def last_results(tx: Tx, automation_id: str, limit: int) -> list[RunStatus]:
    """How its last production runs ended, oldest first."""
    query = sa.select(t.runs.c.status).filter_by(automation_id=automation_id, mode=Mode.PRODUCTION)
    return [row.status for row in tx.rows(query.order_by(t.runs.c.seq.desc()).limit(limit))][::-1]


def open_incidents(tx: Tx, limit: int, *, after: str | None = None) -> list[Incident]:
    """The unresolved ones, by automation or queue."""
    query = t.incidents.select().where(_UNRESOLVED).order_by(t.incidents.c.automation_id)
    if after:
        query = query.where(t.incidents.c.automation_id > storable(after))
    return [Incident(*row) for row in tx.rows(query.limit(limit))]


def pressing_incidents(tx: Tx, limit: int) -> tuple[list[Incident], int]:
    """The newest of those whose automation the owner has not paused, and how many there are."""
    paused = sa.exists().where(
        t.automations.c.id == t.incidents.c.automation_id,
        t.automations.c.state == AutomationState.PAUSED,
    )
    newest = t.incidents.select().where(_UNRESOLVED, ~paused).order_by(t.incidents.c.since.desc())
    total = tx.value(sa.select(sa.func.count()).where(_UNRESOLVED, ~paused))
    return [Incident(*row) for row in tx.rows(newest.limit(limit))], int(total)


def last_failures(tx: Tx, of: Iterable[Incident]) -> dict[str, Run]:
    """By automation, the newest run that failed in its incident."""
    found = {}
    for incident in (each for each in of if each.failures):
        failed = sa.select(t.runs.c.id).where(
            t.runs.c.automation_id == incident.automation_id,
            t.runs.c.mode == Mode.PRODUCTION,
            t.runs.c.status.not_in([RunStatus.SUCCEEDED, RunStatus.CANCELLED]),
        )
        if run_id := tx.value(failed.order_by(t.runs.c.seq.desc()).limit(1)):
            found[incident.automation_id] = history.brief(tx, run_id)
    return found


def troubles(tx: Tx, automations: Iterable[Automation]) -> dict[str, Incident]:
    """By automation, the unresolved incident of its queue, or else its own."""
    subjects = []
    for each in automations:
        subjects.append((each.id, each.id))
        if each.definition and each.definition.queue:
            subjects.append((each.id, incidents.of_queue(each.definition.queue)))
    found = incidents.unresolved(tx, (subject for _, subject in subjects))
    return {name: found[subject] for name, subject in subjects if subject in found}


def stopped(tx: Tx, automation_ids: Iterable[str]) -> set[str]:
    """Those that an open circuit stops until a probe."""
    present = applied.by_id(tx, automation_ids)
    return {
        name
        for (name, digest), circuit in circuits.lookup(tx, present).items()
        if circuit.state is CircuitState.OPEN and digest == present[name].digest
    }
