"""The one way in for an event, whatever its source.

An event is accepted by one transaction, which stores its key and payload and queues its task. So
the sender is answered only for what is durable, and the same key can never queue a second task.
From there `dispatch/waiting` keeps it until it can run.

An event chooses only the moment. Its payload is data for the work, and everything that carries
authority comes from the definition that is applied when its turn comes.
"""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import sqlalchemy as sa

from watchbill.automations.definitions.applied import Automation
from watchbill.automations.dispatch import occurrences
from watchbill.automations.dispatch.occurrences import Arrival, occurrence_id
from watchbill.automations.runs import tasks
from watchbill.automations.states import AutomationState, TaskState, Trigger
from watchbill.automations.tables import run_events
from watchbill.automations.tables import tasks as task_table
from watchbill.automations.write_context import WriteContext
from watchbill.base.digests import derive_id, digest_bytes
from watchbill.base.errors import BadInput, Refused
from watchbill.base.secrets import Secrets
from watchbill.ledger import Tx
from watchbill.ledger.schema import storable
from watchbill.policy import halt

MAX_PAYLOAD_BYTES = 1024 * 1024
_LONGEST_NAME = 200


@dataclass(frozen=True)
class Event:
    key: tuple[str, ...]
    """Tells it from the automation's other events."""
    name: str
    """For people, such as `github issues.opened`."""
    payload: str
    digest: str
    """Of the payload as it came. It outlives the payload."""

    @classmethod
    def of(cls, key: tuple[str, ...], name: str, payload: str, secrets: Secrets) -> Self:
        """From outside: within the limit, and with no secret in it."""
        require_size(payload, MAX_PAYLOAD_BYTES)
        payload = storable(payload)
        return cls(
            key, secrets.redact(name), secrets.redact(payload), digest_bytes(payload.encode())
        )

    def id_for(self, automation_id: str) -> str:
        return derive_id(*map(storable, (automation_id, *self.key)))


@dataclass(frozen=True)
class Accepted:
    run_id: str
    digest: str


def new_key() -> tuple[str, ...]:
    """For an event that cannot come twice, since its source keeps its own account."""
    return (uuid.uuid4().hex,)


def as_stored(name: str) -> str:
    return storable(name)[:_LONGEST_NAME]


def require_size(payload: str, limit: int) -> None:
    if len(payload.encode(errors="replace")) > limit:
        message = f"The event is larger than {limit:,} bytes."
        raise BadInput("event-too-large", message, "Send only the part that matters.")


def earlier(tx: Tx, automation_id: str, event: Event) -> Accepted | None:
    """The event that was accepted with the same key."""
    query = sa.select(run_events.c.run_id, run_events.c.digest)
    row = tx.row(query.filter_by(id=event.id_for(automation_id)))
    return Accepted(*row) if row else None


def room(ctx: WriteContext, automation_id: str) -> int:
    """How many more of its events may wait."""
    count = sa.select(sa.func.count()).select_from(task_table).where(tasks.IS_AN_EVENT)
    waiting = ctx.tx.value(count.filter_by(automation_id=automation_id, state=TaskState.QUEUED))
    return max(0, ctx.config.scheduler.max_waiting_events - int(waiting))


def require_open(ctx: WriteContext, automation: Automation) -> None:
    """Refuse a caller, who then still has the event."""
    name = automation.id
    if automation.system_owner:
        message = f"{name} is Watchbill's own, so no event can start it."
        raise Refused("system-owned", message, "Trigger an automation that you have applied.")
    if automation.state is not AutomationState.ACTIVE:
        message = f"{name} is {automation.state}, so it takes no events."
        raise Refused("paused", message, f"`watchbill why {name}` tells the owner what to do.")
    halt.require_lifted(ctx.tx)
    require_room(ctx, name)


def require_room(ctx: WriteContext, name: str) -> None:
    if not room(ctx, name):
        limit = ctx.config.scheduler.max_waiting_events
        message = f"{name} has as many events waiting as it may: {limit:,}."
        remedy = f"Send it again later. The owner can run `watchbill why {name}`."
        raise Refused("backlog-full", message, remedy)


def accept(ctx: WriteContext, automation: Automation, events: Sequence[Event]) -> list[str]:
    """Queue new events in order, and return the ids of their runs."""
    definition, now = automation.readable_definition(), ctx.tx.now
    arrivals, rows = [], []
    for event in events:
        event_id = event.id_for(automation.id)
        run_id = occurrence_id(automation.id, Trigger.EVENT, event_id)
        arrivals.append(
            Arrival(
                id=run_id,
                automation_id=automation.id,
                trigger=Trigger.EVENT,
                scheduled_at=now,
                overlap=definition.overlap,
                keeps_place=not definition.events_obey_overlap,
            )
        )
        rows.append(
            {
                "id": event_id,
                "run_id": run_id,
                "name": as_stored(event.name),
                "digest": event.digest,
                "payload": event.payload if event.payload.strip() else None,
            }
        )
    skipped = occurrences.enqueue(ctx, arrivals)
    kept = [row | {"payload": None} if row["run_id"] in skipped else row for row in rows]
    ctx.tx.insert(run_events, kept, received_at=now)
    return [arrival.id for arrival in arrivals]
