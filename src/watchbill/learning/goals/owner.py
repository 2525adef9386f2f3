"""Setting a goal, reading it, rejecting its unfinished work, and closing it."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated

from pydantic import Field

from watchbill.automations.definitions.form import Text
from watchbill.automations.definitions.resolve import resolve_scope
from watchbill.automations.engine import Engine
from watchbill.automations.write_context import WriteContext
from watchbill.base.durations import parse_duration
from watchbill.base.errors import BadInput
from watchbill.base.records import Form, Name, Record
from watchbill.base.userfiles import Source
from watchbill.config.delivery import INBOX
from watchbill.delivery.routes import route_to
from watchbill.learning.goals import goal as store
from watchbill.learning.goals.goal import Goal, Response
from watchbill.learning.states import GoalState, ResponseState
from watchbill.learning.tables import goals, responses
from watchbill.ledger import Tx
from watchbill.policy import audit, owners
from watchbill.schedule.times import parse_time
from watchbill.schedule.zones import load_zone, machine_zone

RESPONSES_SHOWN = 20


class _GoalForm(Form):
    id: Name
    objective: Annotated[Text, Field(max_length=8000)]
    deliver_to: Name


class GoalView(Record):
    id: str
    state: GoalState
    """`paused` until the owner closes it or its deadline passes. No draft changes that."""
    objective: str
    deadline: datetime
    workspace: str
    deliver_to: str
    responses: tuple[Response, ...]
    """Newest first."""


def add(
    engine: Engine,
    goal_id: str,
    objective: str,
    *,
    deadline: str,
    workspace: Path,
    deliver_to: str = INBOX,
) -> GoalView:
    """Set a goal, in place of any of that id. `deadline` is a time, or a duration from now."""
    objective = engine.instance.secrets().redact(objective)
    typed = {"id": goal_id, "objective": objective, "deliver_to": deliver_to}
    form = Source("goal").validate(_GoalForm, typed)
    with engine.write() as ctx:
        tx, config = ctx.tx, ctx.config
        scope = resolve_scope(workspace, "default", config)
        route = route_to(form.deliver_to, config, owners.require_paired(tx), **vars(scope))
        ends = _deadline(deadline, tx.now, config.goals.timezone)
        goal = Goal(form.id, GoalState.PAUSED, form.objective, ends, route, tx.now)
        _replace(ctx, goal)
        return _view(tx, goal)


def listed(tx: Tx) -> list[GoalView]:
    return [_view(tx, goal) for goal in store.listed(tx)]


def show(tx: Tx, typed: str) -> GoalView:
    return _view(tx, store.find(tx, typed))


def reject(ctx: WriteContext, typed: str) -> GoalView:
    """Stop what is waiting or being drafted. Finished drafts stay, and so does the goal."""
    goal = store.find(ctx.tx, typed)
    _stop(ctx, goal, "rejected")
    return _view(ctx.tx, goal)


def close(ctx: WriteContext, typed: str) -> GoalView:
    tx = ctx.tx
    goal = store.find(tx, typed)
    _stop(ctx, goal, "closed")
    closing = goals.update().filter_by(id=goal.id, state=GoalState.PAUSED)
    if tx.execute(closing.values(state=GoalState.CLOSED, changed_at=tx.now)).rowcount:
        audit.record(tx, [audit.Event(audit.OWNER, "close", f"goal:{goal.id}", "done")])
    return show(tx, goal.id)


def _replace(ctx: WriteContext, goal: Goal) -> None:
    tx = ctx.tx
    for before in store.listed(tx, goals.c.id == goal.id):
        if (before.objective, before.route) != (goal.objective, goal.route):
            _stop(ctx, before, "goal-changed")
    tx.put(goals, vars(goal))
    event = audit.Event(audit.OWNER, "set", f"goal:{goal.id}", "done", goal.route.channel)
    audit.record(tx, [event])


def _stop(ctx: WriteContext, goal: Goal, code: str) -> None:
    for response in store.responses_where(ctx.tx, responses.c.goal_id == goal.id, store.UNFINISHED):
        store.end(ctx, response, ResponseState.STOPPED, code)


def _deadline(typed: str, now: datetime, zone: str | None) -> datetime:
    with suppress(ValueError):
        return now + parse_duration(typed)
    try:
        moment = parse_time(typed, load_zone(zone or machine_zone()), end_of_day=True)
    except ValueError as error:
        raise BadInput(
            "invalid-deadline", str(error), 'Or give a duration, such as "7d".'
        ) from None
    if moment <= now:
        raise BadInput("invalid-deadline", "That deadline has passed.", "Give a later one.")
    return moment


def _view(tx: Tx, goal: Goal) -> GoalView:
    its_own = store.responses_where(tx, responses.c.goal_id == goal.id, limit=RESPONSES_SHOWN)
    return GoalView(
        id=goal.id,
        state=goal.state if tx.now < goal.deadline else GoalState.CLOSED,
        objective=goal.objective,
        deadline=goal.deadline,
        workspace=goal.route.workspace,
        deliver_to=goal.route.channel,
        responses=tuple(its_own),
    )
