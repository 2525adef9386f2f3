"""The outbox: one row for each message and channel, which records what became of it.

An unfinished delivery has exactly one of `due_at` and `held_under`, and a finished one has neither.
`due_at` is when a courier must next look at it: the time of its next attempt, or the end of the
lease of the attempt in flight. `held_under` names the policy that blocks it.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime
from enum import StrEnum

import sqlalchemy as sa

from watchbill.config import Config
from watchbill.config.delivery import INBOX
from watchbill.config.policy import SubjectKind
from watchbill.delivery import inbox, routes
from watchbill.delivery.messages import Message, MessageKind
from watchbill.delivery.reasons import Reason
from watchbill.ledger import Tx
from watchbill.ledger.database import Row
from watchbill.ledger.lifecycle import Lifecycle
from watchbill.ledger.schema import Moment, Prose, Serial, choice, metadata, partial_index, required
from watchbill.policy import owners
from watchbill.policy.rules import Subject


class DeliveryState(StrEnum):
    PENDING = "pending"
    ATTEMPTING = "attempting"
    ACCEPTED = "accepted"
    RETRY_WAIT = "retry_wait"
    DEAD = "dead"
    UNKNOWN = "unknown"
    SUPPRESSED = "suppressed"


_S = DeliveryState

LIFECYCLE = Lifecycle(
    {
        _S.PENDING: {_S.PENDING, _S.ATTEMPTING, _S.SUPPRESSED, _S.DEAD, _S.UNKNOWN},
        _S.ATTEMPTING: {_S.ACCEPTED, _S.RETRY_WAIT, _S.DEAD, _S.UNKNOWN},
        _S.RETRY_WAIT: {_S.PENDING, _S.ATTEMPTING, _S.SUPPRESSED, _S.DEAD, _S.UNKNOWN},
        # Only the owner makes the moves below. The inbox accepts a retry at once.
        _S.DEAD: {_S.PENDING, _S.SUPPRESSED},
        _S.UNKNOWN: {_S.PENDING, _S.SUPPRESSED},
        _S.SUPPRESSED: {_S.PENDING, _S.ACCEPTED},
    }
)

UNFINISHED = (_S.PENDING, _S.ATTEMPTING, _S.RETRY_WAIT)

deliveries = sa.Table(
    "deliveries",
    metadata,
    sa.Column("seq", Serial, primary_key=True),
    sa.Column("id", sa.Text, nullable=False, unique=True),
    choice("state", DeliveryState),
    choice("kind", MessageKind),
    required("about", Prose),
    required("revision", sa.Integer),
    required("sender_kind", sa.Text),
    required("sender", Prose),
    required("sender_workspace", Prose),
    required("channel", sa.Text),
    required("workspace", Prose),
    required("preset", Prose),
    required("authority", sa.Text),
    required("title", Prose),
    sa.Column("text", Prose),
    required("attempts", sa.Integer),
    required("posted_at", Moment),
    required("changed_at", Moment),
    sa.Column("due_at", Moment),
    sa.Column("held_under", sa.Text),
    sa.Column("token", sa.Text),
    sa.Column("reason", sa.Text),
    sa.CheckConstraint("(state = 'attempting') = (token IS NOT NULL)", name="token_in_flight"),
    sa.Index(None, "about"),
    sa.Index(None, "state", "due_at"),
    partial_index("ix_deliveries_queue", "channel", "seq", where="due_at IS NOT NULL"),
    partial_index("ix_deliveries_held", "held_under", where="held_under IS NOT NULL"),
    partial_index("ix_deliveries_text", "state", "changed_at", where="text IS NOT NULL"),
)
_IDS = sa.select(deliveries.c.id)


def move(tx: Tx, target: DeliveryState, **values: object) -> sa.Update:
    """A guarded UPDATE to `target`, which ends any lease, wait or hold that `values` omits."""
    cleared = {"due_at": None, "held_under": None, "token": None, "changed_at": tx.now}
    return LIFECYCLE.move(deliveries, target).values(cleared | values)


def route_of(row: Row) -> routes.Route:
    return routes.Route(
        channel=row.channel, workspace=row.workspace, preset=row.preset, authority=row.authority
    )


def sender_of(row: Row) -> Subject:
    return Subject(SubjectKind(row.sender_kind), row.sender, row.sender_workspace)


def post(tx: Tx, config: Config, messages: Sequence[Message]) -> None:
    """Queue messages in the caller's transaction. Posting one twice is harmless.

    All but a suppressed result also go to the inbox, which no broken channel can block.
    """
    if not messages:
        return
    fresh = {message.delivery_id: message for message in messages}
    for row in tx.rows_for(_IDS, deliveries.c.id, fresh):
        del fresh[row.id]
    owner = owners.current(tx)
    rows, for_inbox = [], []
    for message in fresh.values():
        gone = (
            Reason.ROUTE_GONE if routes.is_for_former_owner(message.route, config, owner) else None
        )
        if reason := message.suppress or gone:
            state = DeliveryState.SUPPRESSED
        elif message.route.channel == INBOX:
            state = DeliveryState.ACCEPTED
        else:
            state = DeliveryState.PENDING
        if state is not DeliveryState.SUPPRESSED or message.kind is not MessageKind.RESULT:
            for_inbox.append(message)
        rows.append(_row(tx, message, state, reason))
    tx.insert(deliveries, rows)
    inbox.put(tx, for_inbox)


def result_states(tx: Tx, run_ids: Iterable[str]) -> dict[str, tuple[DeliveryState, str | None]]:
    """For each run that has a delivery, its state and the reason for that state."""
    query = sa.select(deliveries.c.about, deliveries.c.state, deliveries.c.reason)
    results = query.where(deliveries.c.kind == MessageKind.RESULT)
    rows = tx.rows_for(results, deliveries.c.about, run_ids)
    return {row.about: (row.state, row.reason) for row in rows}


def forget_unsent(tx: Tx) -> int:
    """After a restore: whatever was unfinished in the backup may have been sent since."""
    forget = move(tx, DeliveryState.UNKNOWN, reason=Reason.RESTORED)
    return tx.execute(forget).rowcount


def prune(tx: Tx, before: datetime, limit: int) -> int:
    """Drop the text of up to `limit` old deliveries. One that awaits the owner keeps its text."""
    old = sa.select(deliveries.c.seq).where(
        deliveries.c.state.in_([DeliveryState.ACCEPTED, DeliveryState.SUPPRESSED]),
        deliveries.c.changed_at < before,
        deliveries.c.text.is_not(None),
    )
    emptied = deliveries.update().values(title="", text=None)
    return tx.execute(emptied.where(deliveries.c.seq.in_(old.limit(limit)))).rowcount


def _row(tx: Tx, message: Message, state: DeliveryState, reason: str | None) -> dict[str, object]:
    waiting = state is DeliveryState.PENDING
    sendable = state is not DeliveryState.ACCEPTED and not message.suppress
    return {
        "id": message.delivery_id,
        "state": state,
        "kind": message.kind,
        "about": message.about,
        "revision": message.revision,
        "sender_kind": message.sender.kind,
        "sender": message.sender.id,
        "sender_workspace": message.sender.workspace,
        **message.route.model_dump(),
        "title": message.title if sendable else "",
        "text": message.bounded_text if sendable else None,
        "attempts": 0,
        "posted_at": tx.now,
        "changed_at": tx.now,
        "due_at": tx.now if waiting else None,
        "reason": reason,
    }
