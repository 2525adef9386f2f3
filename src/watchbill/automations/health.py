"""How the scheduler stands. It reads only what is open now, so its cost ignores the history."""

from collections.abc import Iterator
from datetime import datetime, timedelta

import sqlalchemy as sa

from watchbill.automations import circuits, incidents, roster
from watchbill.automations.explanations import START_DAEMON
from watchbill.automations.states import TaskState
from watchbill.automations.tables import tasks
from watchbill.findings import MAX_OF_A_KIND, Finding, count
from watchbill.ledger import Tx, duty
from watchbill.records import Record

LONG_WAIT = timedelta(hours=1)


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
    blocking, unresolved = circuits.blocking(tx), incidents.unresolved(tx)
    is_queued = tasks.c.state == TaskState.QUEUED
    tally = sa.select(
        sa.func.count().filter(is_queued),
        sa.func.min(tasks.c.not_before).filter(is_queued),
        sa.func.count().filter(~is_queued),
        sa.func.count().filter(tasks.c.lease_ends_at <= tx.now),
    )
    queued, oldest, active, expired = tx.rows(tally)[0]
    counters = SchedulerCounters(
        daemon_alive=held.is_held(tx.now),
        last_tick_at=held.renewed_at,
        next_due_at=roster.next_due(tx),
        queued=queued,
        oldest_queued_at=oldest,
        active=active,
        expired_leases=expired,
        open_circuits=len(blocking),
        open_incidents=len(unresolved),
    )
    explained = {circuit.automation_id for circuit in blocking}
    others = [incident for name, incident in sorted(unresolved.items()) if name not in explained]
    troubles = [*map(_circuit, blocking), *map(_incident, others)]
    paused = roster.paused_among(tx, (str(finding.subject) for finding in troubles))
    return counters, [
        *_daemon(counters, stopped_in_order=held.holder is None),
        *_queue(counters, tx.now),
        *[finding for finding in troubles if finding.subject not in paused][:MAX_OF_A_KIND],
        *[_set_aside(finding) for finding in troubles if finding.subject in paused][:MAX_OF_A_KIND],
    ]


def _set_aside(finding: Finding) -> Finding:
    """Pausing is an answer to it."""
    message = f"{finding.message} It is paused."
    return finding.model_copy(update={"message": message, "needs_owner": False})


def _daemon(counters: SchedulerCounters, *, stopped_in_order: bool) -> Iterator[Finding]:
    if counters.daemon_alive:
        return
    needed = bool(counters.next_due_at or counters.queued or counters.expired_leases)
    if stopped_in_order:
        message = "No daemon is running, so nothing starts by itself."
        yield Finding(code="no-daemon", message=message, remedy=START_DAEMON, needs_owner=needed)
    else:
        yield Finding(
            code="tick-stale",
            message="The daemon has stopped ticking: it crashed, was killed or is frozen.",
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
        message=f"{name} has an incident: its circuit is {circuit.state} after {circuit.code}.",
        remedy=circuit.way_out,
    )


def _incident(incident: incidents.Incident) -> Finding:
    name = incident.automation_id
    if queue := incidents.queue_of(name):
        message = f"Work is waiting for the queue {queue}: {incident.code}."
        return Finding(code="incident-open", subject=name, message=message, remedy=incident.remedy)
    return Finding(
        code="incident-open",
        subject=name,
        message=f"{name} has an incident that is {incident.state}: {incident.code}.",
        remedy=f"{incident.remedy} Its next success resolves this. More: watchbill why {name}",
    )
