"""Taking in events. A payload is only ever data: it chooses no model, budget, limit or route."""

from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from watchbill.automations.engine import Engine
from watchbill.automations.events.queue import Event, require_size
from watchbill.automations.operations.triggers import checked_key
from watchbill.automations.write_context import WriteContext
from watchbill.base.errors import Refused
from watchbill.base.records import Record
from watchbill.config.goals import Goals
from watchbill.delivery.routes import is_usable
from watchbill.learning.goals import goal as store
from watchbill.learning.goals.goal import Goal, Response
from watchbill.learning.states import GoalState, ResponseState
from watchbill.learning.tables import events, responses
from watchbill.policy import owners
from watchbill.schedule.times import ActiveHours
from watchbill.schedule.zones import load_zone, machine_zone

MAX_MERGED = 1000

MAX_PAYLOAD_BYTES = 64 * 1024
_MINUTE = timedelta(minutes=1)


class Accepted(Record):
    goal_id: str
    response_id: str
    state: ResponseState
    due_at: datetime
    replayed: bool


def notify(engine: Engine, goal_id: str, payload: str = "", key: str | None = None) -> Accepted:
    """Record an event for the goal with exactly this id. The same key again records nothing."""
    require_size(payload, MAX_PAYLOAD_BYTES)
    key = checked_key(key)
    event = Event.of((key,), "goal", payload, engine.instance.secrets())
    with engine.write() as ctx:
        tx = ctx.tx
        goal = store.get(tx, goal_id)
        event_id = event.id_for(goal.id)
        earlier = tx.row(sa.select(events.c.digest, events.c.response_id).filter_by(id=event_id))
        if earlier is None:
            response = _merge(ctx, goal, event_id)
            row = {"id": event_id, "response_id": response.id, "digest": event.digest, "at": tx.now}
            tx.insert(events, [row | {"payload": event.payload.strip()}])
        elif earlier.digest == event.digest:
            (response,) = store.responses_where(tx, responses.c.id == earlier.response_id)
        else:
            raise Refused("key-conflict", "That key was used for another event.", "Use a new key.")
    return Accepted(
        goal_id=goal.id,
        response_id=response.id,
        state=response.state,
        due_at=response.due_at,
        replayed=earlier is not None,
    )


def obstacle(ctx: WriteContext, goal: Goal) -> str | None:
    """Why nothing more may be done for a goal."""
    if goal.state is GoalState.CLOSED:
        return "closed"
    if ctx.tx.now >= goal.deadline:
        return "deadline-passed"
    owner = owners.current(ctx.tx)
    return None if is_usable(ctx.tx, goal.route, ctx.config, owner) else "route-gone"


def after_quiet(moment: datetime, settings: Goals) -> datetime:
    """This moment or, if it is in the quiet hours, their end."""
    if settings.quiet_hours is None:
        return moment
    quiet = ActiveHours.parse(settings.quiet_hours)
    zone = load_zone(settings.timezone or machine_zone())
    # Stepping in UTC is right on the nights when the clocks change, too.
    while quiet.includes(moment.astimezone(zone)):
        moment = moment.astimezone(UTC).replace(second=0, microsecond=0) + _MINUTE
    return moment


def _merge(ctx: WriteContext, goal: Goal, event_id: str) -> Response:
    """The goal's waiting response, made if need be, with one more event."""
    tx, settings = ctx.tx, ctx.config.goals
    if code := obstacle(ctx, goal):
        message = f"The goal {goal.id} takes no more events: {code.replace('-', ' ')}."
        raise Refused(code, message, "Set it again with `watchbill goal add`.")
    its_own = responses.c.goal_id == goal.id
    waiting = (its_own, responses.c.state == ResponseState.WAITING)
    if found := store.responses_where(tx, *waiting):
        if found[0].events >= MAX_MERGED:
            message = f"{MAX_MERGED:,} events of {goal.id} are waiting already."
            raise Refused("too-many-events", message, "Send it again when they have been answered.")
        tx.execute(responses.update().where(*waiting).values(events=responses.c.events + 1))
        return found[0]
    due_at = tx.now + settings.merge_window
    if last := tx.value(sa.select(sa.func.max(responses.c.started_at)).where(its_own)):
        due_at = max(due_at, last + settings.cooldown)
    row = {"id": event_id, "goal_id": goal.id, "state": ResponseState.WAITING, "events": 1}
    tx.insert(responses, [row | {"due_at": after_quiet(due_at, settings)}])
    return store.responses_where(tx, *waiting)[0]
