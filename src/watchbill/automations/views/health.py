"""How the scheduler stands. It reads only what is open now, so its cost ignores the history."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from watchbill.automations.definitions import applied
from watchbill.automations.events import sources
from watchbill.automations.incidents import circuits, incidents
from watchbill.automations.runs.tasks import IS_AN_EVENT
from watchbill.automations.states import AutomationState, IncidentState, TaskState
from watchbill.automations.tables import automations, tasks
from watchbill.automations.tables import incidents as incident_table
from watchbill.automations.views import events
from watchbill.automations.views.explanations import START_DAEMON
from watchbill.base.findings import MAX_OF_A_KIND, Finding
from watchbill.base.phrases import count, words
from watchbill.base.records import Record
from watchbill.ledger import Tx, duty

LONG_WAIT = timedelta(hours=1)

_UNRESOLVED = incident_table.select().where(
    incident_table.c.state.in_([IncidentState.OPEN, IncidentState.RECOVERING])
)


class SchedulerCounters(Record):
    daemon_alive: bool
    last_tick_at: datetime | None
    """When duty was last renewed, which a tick does every third of the lease."""
    next_due_at: datetime | None
    queued: int
    oldest_queued_at: datetime | None
    active: int
    expired_leases: int
    open_circuits: int
    open_incidents: int


def examine(tx: Tx) -> tuple[SchedulerCounters, list[Finding]]:
    held = duty.current(tx)
    is_queued = tasks.c.state == TaskState.QUEUED
    tally = sa.select(
        sa.func.count().filter(is_queued),
        sa.func.min(tasks.c.not_before).filter(is_queued, ~IS_AN_EVENT),  # They may wait.
        sa.func.count().filter(~is_queued),
        sa.func.count().filter(tasks.c.lease_ends_at <= tx.now),
    )
    queued, oldest, active, expired = tx.rows(tally)[0]
    counters = SchedulerCounters(
        daemon_alive=held.is_alive(tx.now),
        last_tick_at=held.renewed_at,
        next_due_at=applied.next_due(tx),
        queued=queued,
        oldest_queued_at=oldest,
        active=active,
        expired_leases=expired,
        open_circuits=_count(tx, circuits.BLOCKING),
        open_incidents=_count(tx, _UNRESOLVED),
    )
    return counters, [
        *_daemon(tx, counters, stopped_in_order=held.holder is None),
        *_queue(counters, tx.now),
        *events.findings(tx),
        *_troubles(tx, paused=False),
        *map(_set_aside, _troubles(tx, paused=True)),
    ]


def _count(tx: Tx, query: sa.Select[*tuple[Any, ...]]) -> int:
    return int(tx.value(sa.select(sa.func.count()).select_from(query.subquery())))


def _troubles(tx: Tx, *, paused: bool) -> list[Finding]:
    """The first few circuits, and then incidents that no circuit explains."""
    is_paused = automations.c.state == AutomationState.PAUSED
    whose = is_paused if paused else ~is_paused
    stopped = circuits.BLOCKING.where(whose).order_by(automations.c.id).limit(MAX_OF_A_KIND)
    found = [_circuit(circuits.Circuit(*row)) for row in tx.rows(stopped)]
    name = incident_table.c.automation_id
    of_a_paused = sa.exists().where(automations.c.id == name, is_paused)  # A queue's is of none.
    others = _UNRESOLVED.where(
        of_a_paused if paused else ~of_a_paused,
        name.not_in([finding.subject for finding in found]),
    )
    rows = tx.rows(others.order_by(name).limit(MAX_OF_A_KIND - len(found)))
    return found + [_incident(incidents.Incident(*row)) for row in rows]


def _set_aside(finding: Finding) -> Finding:
    """Pausing is an answer to it."""
    message = f"{finding.message} It is paused."
    return finding.model_copy(update={"message": message, "needs_owner": False})


def _daemon(tx: Tx, counters: SchedulerCounters, *, stopped_in_order: bool) -> Iterator[Finding]:
    if counters.daemon_alive:
        return
    needed = bool(counters.next_due_at or counters.queued or counters.expired_leases)
    needed = needed or sources.any_active(tx)
    if stopped_in_order:
        message = "No daemon is running, so nothing starts by itself."
        yield Finding(code="no-daemon", message=message, remedy=START_DAEMON, needs_owner=needed)
    else:
        yield Finding(
            code="tick-stale",
            message="The daemon has stopped working: it crashed, was killed or is frozen.",
            remedy=f"End it if it is still there. {START_DAEMON}",
            needs_owner=needed,
        )


def _queue(counters: SchedulerCounters, now: datetime) -> Iterator[Finding]:
    if counters.expired_leases:
        yield Finding(
            code="lease-expired",
            message=f"The process holding {count(counters.expired_leases, 'run')} died or froze.",
            remedy="The daemon settles this. Then look for `unknown` in `watchbill history`.",
            needs_owner=not counters.daemon_alive,
        )
    oldest = counters.oldest_queued_at
    if counters.daemon_alive and oldest and now - oldest > LONG_WAIT:
        yield Finding(
            code="task-backlog",
            message=f"The queue holds {count(counters.queued, 'run')}, one for over an hour.",
            remedy="Raise max_concurrency under [scheduler], or schedule less.",
        )


def _circuit(circuit: circuits.Circuit) -> Finding:
    name = circuit.automation_id
    return Finding(
        code="circuit-open",
        subject=name,
        message=f"{name} {circuit.standing}.",
        remedy=circuit.way_out,
    )


def _incident(incident: incidents.Incident) -> Finding:
    name = incident.automation_id
    if queue := incidents.queue_of(name):
        message = f"Work is waiting for the queue {queue}: {words(incident.code)}."
        return Finding(code="incident-open", subject=name, message=message, remedy=incident.remedy)
    return Finding(
        code="incident-open",
        subject=name,
        message=f"{name} has an incident that is {incident.state}: {words(incident.code)}.",
        remedy=f"{incident.remedy} Its next success resolves this. More: watchbill why {name}",
    )
