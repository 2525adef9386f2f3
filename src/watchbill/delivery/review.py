"""What the owner can do with deliveries: look at them, retry them and cancel them."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from watchbill.base.errors import Refused, WatchbillError
from watchbill.config import Config
from watchbill.config.delivery import INBOX
from watchbill.delivery import attempts, inbox, routes
from watchbill.delivery.messages import Message, MessageKind
from watchbill.delivery.outbox import UNFINISHED, DeliveryState, deliveries, move, sender_of
from watchbill.delivery.reasons import UNCLEAR, Reason, remedy_for
from watchbill.ledger import Tx
from watchbill.ledger.database import Row, fields_of
from watchbill.ledger.prefixes import expand
from watchbill.ledger.schema import storable
from watchbill.policy import audit, owners

_WITHOUT_TEXT = sa.select(*(column for column in deliveries.c if column.name != "text"))


@dataclass(frozen=True)
class Delivery:
    id: str
    state: DeliveryState
    channel: str
    kind: MessageKind
    about: str
    revision: int
    sender: str
    title: str
    attempts: int
    posted_at: datetime
    next_attempt_at: datetime | None
    reason: str | None
    remedy: str | None


def listing(
    tx: Tx,
    *,
    states: Collection[DeliveryState] = (),
    channel: str | None = None,
    limit: int | None = None,
) -> list[Delivery]:
    """Newest first. The inbox's own are left out unless it is named or a state is asked for."""
    query = _WITHOUT_TEXT.order_by(deliveries.c.seq.desc()).limit(limit)
    if states:
        query = query.where(deliveries.c.state.in_(states))
    if channel is not None:
        query = query.where(deliveries.c.channel == storable(channel))
    elif not states:
        query = query.where(
            sa.or_(deliveries.c.channel != INBOX, deliveries.c.reason == Reason.ROUTE_GONE)
        )
    return [_delivery(row) for row in tx.rows(query)]


def unsettled(tx: Tx, limit: int, *, after: str | None = None) -> list[Delivery]:
    """Those that are on their way or await the owner, newest first."""
    states = [*UNFINISHED, DeliveryState.DEAD, DeliveryState.UNKNOWN]
    return _newest(tx, deliveries.c.state.in_(states), limit, after)


def withheld(tx: Tx, limit: int, *, after: str | None = None) -> list[Delivery]:
    """Those that the owner stopped or that lost their route, and that a retry would still send."""
    can_be_sent = sa.and_(
        deliveries.c.state == DeliveryState.SUPPRESSED,
        deliveries.c.text.is_not(None),
        deliveries.c.reason.in_([Reason.CANCELLED, Reason.ROUTE_GONE]),
    )
    return _newest(tx, can_be_sent, limit, after)


def _newest(tx: Tx, which: sa.ColumnElement[bool], limit: int, after: str | None) -> list[Delivery]:
    # The sum keeps the planner on the index of states, and off a walk through all that arrived.
    query = _WITHOUT_TEXT.where(which).order_by((deliveries.c.seq + 0).desc()).limit(limit)
    if after:
        query = query.where(deliveries.c.seq + 0 < _row(tx, after).seq)
    return [_delivery(row) for row in tx.rows(query)]


def waiting_for(tx: Tx, channel: str) -> list[str]:
    """The ids of those that are queued or held for a channel."""
    states = [DeliveryState.PENDING, DeliveryState.RETRY_WAIT]
    return [each.id for each in listing(tx, states=states, channel=channel)]


def find(tx: Tx, typed: str) -> Delivery:
    return _delivery(_row(tx, typed))


def retry(tx: Tx, config: Config, typed: str) -> Delivery:
    """Queue a delivery with all its attempts anew, for the owner and channel as they are now."""
    row = _at_rest(tx, config, typed)
    _require_text(row)
    _require_newest(tx, row)
    owner = owners.require_paired(tx)
    route = routes.route_to(row.channel, config, owner, row.workspace, row.preset)
    if row.channel == INBOX:
        sender = sender_of(row)
        message = Message(row.kind, row.about, sender, route, row.title, row.text, row.revision)
        inbox.put(tx, [message])
        change = move(tx, DeliveryState.ACCEPTED)
    else:
        _end_waits_ahead(tx, row, route.authority)
        change = move(tx, DeliveryState.PENDING, due_at=tx.now)
    afresh = change.values(authority=route.authority, attempts=0, reason=None)
    return _apply(tx, row, "retry", afresh)


def retry_each(
    tx: Tx, config: Config, delivery_ids: Iterable[str], *, skip_refused: bool
) -> list[Delivery]:
    """With `skip_refused`, one that is out of date or has lost its channel stops no other."""
    queued = []
    for delivery_id in delivery_ids:
        try:
            queued.append(retry(tx, config, delivery_id))
        except WatchbillError:
            if not skip_refused:
                raise
    return queued


def send_on(tx: Tx, config: Config, channel: str) -> list[Delivery]:
    """Have all that waits for a channel, and all that is to come, go to the address it has now."""
    routes.confirm_address(tx, config, channel)
    return retry_each(tx, config, waiting_for(tx, channel), skip_refused=True)


def cancel(tx: Tx, config: Config, typed: str) -> Delivery:
    """Give up on a delivery. Its text is kept, so a retry can undo this."""
    row = _at_rest(tx, config, typed)
    if row.state is DeliveryState.SUPPRESSED:
        return _delivery(row)
    return _apply(tx, row, "cancel", move(tx, DeliveryState.SUPPRESSED, reason=Reason.CANCELLED))


def _row(tx: Tx, typed: str) -> Row:
    remedy = "`watchbill deliveries` lists them."
    delivery_id = expand(tx, deliveries.c.id, typed.lower(), "delivery", remedy)
    return tx.rows(deliveries.select().where(deliveries.c.id == delivery_id))[0]


def _at_rest(tx: Tx, config: Config, typed: str) -> Row:
    """A delivery that has not arrived and is not on its way."""
    attempts.reap(tx, config)
    row = _row(tx, typed)
    if row.state is DeliveryState.ATTEMPTING:
        raise Refused(
            "delivery-in-flight",
            f"Delivery {row.id} is being sent.",
            "Try again when the attempt has ended, which is within a minute by default.",
        )
    if row.state is DeliveryState.ACCEPTED:
        message = f"Delivery {row.id} has arrived."
        raise Refused("already-delivered", message, "There is nothing to retry or cancel.")
    return row


def _end_waits_ahead(tx: Tx, row: Row, authority: str) -> None:
    """It goes in its turn, so to send it now is to try those before it now."""
    ahead = deliveries.update().where(
        deliveries.c.state == DeliveryState.RETRY_WAIT,
        deliveries.c.due_at > tx.now,
        deliveries.c.channel == row.channel,
        deliveries.c.seq < row.seq,
    )
    tx.execute(ahead.values(due_at=tx.now))
    its_earlier_revisions = deliveries.update().where(
        deliveries.c.about == row.about,
        deliveries.c.kind == row.kind,
        deliveries.c.channel == row.channel,
        deliveries.c.revision < row.revision,
        deliveries.c.state.in_([DeliveryState.PENDING, DeliveryState.RETRY_WAIT]),
    )
    tx.execute(its_earlier_revisions.values(due_at=tx.now, held_under=None, authority=authority))


def _require_text(row: Row) -> None:
    if row.text is None:
        is_result = row.kind is MessageKind.RESULT
        raise Refused(
            "text-not-kept",
            f"Delivery {row.id} has no text: its sender suppressed it, or it was pruned.",
            f"Look at `watchbill {f'result {row.about}' if is_result else 'inbox'}`.",
        )


def _require_newest(tx: Tx, row: Row) -> None:
    """An old revision must not arrive after a later one that the receiver may have."""
    left = [DeliveryState.ATTEMPTING, DeliveryState.ACCEPTED, DeliveryState.UNKNOWN]
    later = sa.select(deliveries.c.revision).where(
        deliveries.c.about == row.about,
        deliveries.c.kind == row.kind,
        deliveries.c.channel == row.channel,
        deliveries.c.revision > row.revision,
        sa.or_(deliveries.c.state.in_(left), deliveries.c.reason.in_(UNCLEAR)),
    )
    if revision := tx.value(later):
        raise Refused(
            "superseded",
            f"Delivery {row.id} is revision {row.revision}, and {revision} has been sent since.",
            f"It is out of date. Run `watchbill deliveries cancel {row.id}`.",
        )


def _apply(tx: Tx, row: Row, action: str, change: sa.Update) -> Delivery:
    tx.execute(change.where(deliveries.c.id == row.id))
    before = ", ".join(filter(None, [f"to {row.channel}", f"was {row.state}", row.reason]))
    audit.record(tx, [audit.Event(audit.OWNER, action, f"delivery:{row.id}", "done", before)])
    return find(tx, row.id)


def _delivery(row: Row) -> Delivery:
    due_at, remedy = None if row.token else row.due_at, remedy_for(row.reason, row.channel)
    return Delivery(**fields_of(Delivery, row), next_attempt_at=due_at, remedy=remedy)
