"""The outbox: one row for each message and channel, which records what became of it."""

from collections.abc import Iterable, Sequence
from enum import StrEnum

import sqlalchemy as sa

from watchbill.config import Config
from watchbill.config.delivery import INBOX
from watchbill.delivery import inbox, routes
from watchbill.delivery.messages import Message, MessageKind
from watchbill.ledger import Tx
from watchbill.ledger.schema import Moment, Prose, Stored, choice, metadata, required
from watchbill.policy import owners


class DeliveryState(StrEnum):
    PENDING = "pending"
    ATTEMPTING = "attempting"
    ACCEPTED = "accepted"
    RETRY_WAIT = "retry_wait"
    DEAD = "dead"
    UNKNOWN = "unknown"
    SUPPRESSED = "suppressed"


deliveries = sa.Table(
    "deliveries",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    choice("state", DeliveryState),
    choice("kind", MessageKind),
    required("about", Prose),
    required("revision", sa.Integer),
    required("sender_kind", sa.Text),
    required("sender", Prose),
    required("channel", sa.Text),
    required("route", Stored(routes.Route)),
    required("title", Prose),
    required("text", Prose),
    required("attempts", sa.Integer),
    required("posted_at", Moment),
    sa.Column("due_at", Moment),
    sa.Column("reason", sa.Text),
    sa.Index(None, "about"),
    sa.Index(None, "state", "due_at"),
)


def post(tx: Tx, config: Config, messages: Sequence[Message]) -> None:
    """Queue messages in the caller's transaction. Posting one twice is harmless.

    Everything but a result also goes to the inbox, which no broken route or channel can block.
    """
    if not messages:
        return
    fresh = {message.delivery_id: message for message in messages}
    for row in tx.rows_for(sa.select(deliveries.c.id), deliveries.c.id, fresh):
        del fresh[row.id]
    owner = owners.current(tx)
    rows, for_inbox = [], []
    for message in fresh.values():
        gone = None if routes.is_live(message.route, config, owner) else "route-gone"
        if reason := message.suppress or gone:
            state = DeliveryState.SUPPRESSED
        elif message.route.channel == INBOX:
            state = DeliveryState.ACCEPTED
        else:
            state = DeliveryState.PENDING
        if state is DeliveryState.ACCEPTED or message.kind is not MessageKind.RESULT:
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


def _row(tx: Tx, message: Message, state: DeliveryState, reason: str | None) -> dict[str, object]:
    waiting = state is DeliveryState.PENDING
    return {
        "id": message.delivery_id,
        "state": state,
        "kind": message.kind,
        "about": message.about,
        "revision": message.revision,
        "sender_kind": message.sender.kind,
        "sender": message.sender.id,
        "channel": message.route.channel,
        "route": message.route,
        "title": message.title,
        "text": message.bounded_text if waiting else "",
        "attempts": 0,
        "posted_at": tx.now,
        "due_at": tx.now if waiting else None,
        "reason": reason,
    }
