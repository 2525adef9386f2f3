"""A goal and its responses, and the one way in which a response ends."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from watchbill.agents.turn import Usage
from watchbill.automations.dispatch import requests
from watchbill.automations.runs import tasks
from watchbill.automations.write_context import WriteContext
from watchbill.base.errors import BadInput
from watchbill.config.policy import SubjectKind
from watchbill.delivery.routes import Route
from watchbill.learning.states import RESPONSE, GoalState, ResponseState
from watchbill.learning.tables import events, goals, responses
from watchbill.ledger import Tx
from watchbill.ledger.prefixes import expand
from watchbill.ledger.schema import storable
from watchbill.policy import audit
from watchbill.policy.rules import Subject

SUBJECT_ID = "goals"
UNFINISHED = sa.or_(
    responses.c.state == ResponseState.WAITING, responses.c.state == ResponseState.RUNNING
)

_ANY_UNFINISHED = sa.select(sa.exists().where(UNFINISHED))
_SEE_LIST = "`watchbill goal list` shows them."


@dataclass(frozen=True)
class Goal:
    id: str
    state: GoalState
    objective: str
    deadline: datetime
    route: Route
    changed_at: datetime

    @property
    def subject(self) -> Subject:
        """The same for every goal, so that no goal or event can choose whom policy sees."""
        return Subject(SubjectKind.SYSTEM, SUBJECT_ID, self.route.workspace)


@dataclass(frozen=True)
class Response:
    """The answer to all the events of one merge window."""

    seq: int
    id: str
    goal_id: str
    state: ResponseState
    events: int
    due_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    code: str | None
    text: str | None
    """The draft."""
    usage: Usage | None
    run_id: str | None
    """The run that drafts it."""


def listed(tx: Tx, *conditions: sa.ColumnElement[bool]) -> list[Goal]:
    query = goals.select().where(*conditions).order_by(goals.c.id)
    return [Goal(**row._mapping) for row in tx.rows(query)]


def get(tx: Tx, goal_id: str) -> Goal:
    if found := listed(tx, goals.c.id == storable(goal_id)):
        return found[0]
    raise BadInput("not-found", f"There is no goal {goal_id[:100]!r}.", _SEE_LIST)


def find(tx: Tx, typed: str) -> Goal:
    return get(tx, expand(tx, goals.c.id, typed, "goal", _SEE_LIST))


def responses_where(
    tx: Tx, *conditions: sa.ColumnElement[bool], limit: int | None = None
) -> list[Response]:
    """Newest first."""
    query = responses.select().where(*conditions).order_by(responses.c.seq.desc()).limit(limit)
    return [Response(**row._mapping) for row in tx.rows(query)]


def any_unfinished(tx: Tx) -> bool:
    return bool(tx.value(_ANY_UNFINISHED))


def payloads(tx: Tx, response: Response, limit: int) -> list[str]:
    """The newest payloads of a response's events, newest first."""
    query = sa.select(events.c.payload).where(
        events.c.response_id == response.id, events.c.payload != ""
    )
    return [row.payload for row in tx.rows(query.order_by(events.c.seq.desc()).limit(limit))]


def move(tx: Tx, response: Response, state: ResponseState, **values: object) -> None:
    tx.exactly(RESPONSE.move(responses, state).filter_by(id=response.id), [values])


def end(
    ctx: WriteContext, response: Response, state: ResponseState, code: str, **values: object
) -> None:
    """End a response, and cancel its run if that is still live."""
    tx, actor = ctx.tx, f"{SubjectKind.SYSTEM}:{SUBJECT_ID}"
    move(tx, response, state, code=code, ended_at=tx.now, **values)
    audit.record(tx, [audit.Event(actor, "respond", f"goal:{response.goal_id}", state, code)])
    if response.run_id and tasks.by_id(tx, [response.run_id]):
        requests.cancel(ctx, response.run_id, actor)


def prune(tx: Tx, before: datetime, limit: int) -> int:
    """Drop the drafts and payloads of old responses. Their outcomes and keys stay."""
    has_payload = sa.exists().where(
        events.c.response_id == responses.c.id, events.c.payload.is_not(None)
    )
    old = [
        each.id
        for each in responses_where(tx, responses.c.ended_at < before, has_payload, limit=limit)
    ]
    tx.execute(events.update().where(events.c.response_id.in_(old)).values(payload=None))
    tx.execute(responses.update().where(responses.c.id.in_(old)).values(text=None))
    return len(old)
