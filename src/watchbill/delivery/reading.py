"""Going through an inbox of any size, a page or a batch at a time."""

import threading
from collections.abc import Collection
from datetime import datetime

import sqlalchemy as sa

from watchbill.base.digests import derive_id
from watchbill.delivery.inbox import InboxMessage, inbox
from watchbill.delivery.messages import MessageKind
from watchbill.instance import Instance
from watchbill.ledger import Tx
from watchbill.ledger.schema import storable

_BATCH = 500
_PAUSE_SECONDS = 0.02

_UNREAD = inbox.c.unread == sa.true()


def page(
    tx: Tx,
    limit: int,
    *,
    after: str | None = None,
    unread_only: bool = False,
    kinds: Collection[MessageKind] = (),
) -> list[InboxMessage]:
    """Newest first, going on after the message with the id `after`."""
    query = inbox.select().order_by(inbox.c.updated_at.desc(), inbox.c.id).limit(limit)
    if after:
        last = storable(after)
        moment = tx.value(sa.select(inbox.c.updated_at).filter_by(id=last))
        if moment is None:  # It was pruned, as was all that is older and had been read.
            return []
        query = query.where(
            inbox.c.updated_at <= moment, (inbox.c.updated_at < moment) | (inbox.c.id > last)
        )
    if unread_only:
        query = query.where(_UNREAD)
    if kinds:
        query = query.where(inbox.c.kind.in_(kinds))
    return [InboxMessage(*row) for row in tx.rows(query)]


def count_unread(tx: Tx, at_most: int, kinds: Collection[MessageKind] = ()) -> int:
    some = sa.select(inbox.c.id).where(_UNREAD).limit(at_most)
    if kinds:
        some = some.where(inbox.c.kind.in_(kinds))
    return int(tx.value(sa.select(sa.func.count()).select_from(some.subquery())))


def mark_result_read(tx: Tx, run_id: str) -> None:
    its_message = inbox.c.id == derive_id(MessageKind.RESULT, run_id)
    tx.execute(inbox.update().where(its_message).values(unread=False))


def mark_read_until(instance: Instance, moment: datetime) -> int:
    """Mark all that had arrived by then. The pauses let another process's tick take the lock."""
    batch = sa.select(inbox.c.id).where(_UNREAD, inbox.c.updated_at <= moment).limit(_BATCH)
    mark = inbox.update().where(inbox.c.id.in_(batch)).values(unread=False)
    total = 0
    while True:
        with instance.ledger.write() as tx:
            marked = tx.execute(mark).rowcount
        total += marked
        if marked < _BATCH:
            return total
        instance.clock.wait(threading.Event(), _PAUSE_SECONDS)
