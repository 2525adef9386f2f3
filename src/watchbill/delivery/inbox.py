"""The local inbox. It is in the ledger, so a message arrives in the transaction that posts it.

A job may report the same long text every minute, so such a text is stored once, compressed.
"""

import threading
import zlib
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from watchbill.base.digests import derive_id, digest_bytes
from watchbill.delivery.messages import Message, MessageKind
from watchbill.instance import Instance
from watchbill.ledger import LedgerUnavailable, Tx
from watchbill.ledger.database import Row, fields_of
from watchbill.ledger.prefixes import expand
from watchbill.ledger.schema import Moment, Prose, choice, metadata, required, storable

inbox = sa.Table(
    "inbox",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    choice("kind", MessageKind),
    required("about", Prose),
    required("sender", Prose),
    required("title", Prose),
    required("text", Prose),
    required("revision", sa.Integer),
    required("updated_at", Moment),
    required("unread", sa.Boolean),
    sa.Column("text_digest", sa.Text),  # With one, `text` is empty.
    sa.Index(None, "unread", "updated_at"),
    sa.Index(None, "updated_at"),
)
long_texts = sa.Table(
    "inbox_texts",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    required("compressed", sa.LargeBinary),
)
_LONG_FROM_CHARACTERS = 2048
_BATCH = 500
_PAUSE_SECONDS = 0.02

_UNREAD = inbox.c.unread == sa.true()
_REVISIONS = sa.select(inbox.c.id, inbox.c.revision)
_DIGESTS = sa.select(long_texts.c.digest)
_WITH_TEXTS = sa.select(inbox, long_texts.c.compressed).outerjoin(
    long_texts, long_texts.c.digest == inbox.c.text_digest
)
_REMOVE = inbox.delete().where(inbox.c.id == sa.bindparam("this"))


@dataclass(frozen=True)
class InboxMessage:
    id: str
    kind: MessageKind
    about: str
    sender: str
    title: str
    text: str
    revision: int
    updated_at: datetime
    unread: bool


def put(tx: Tx, messages: Sequence[Message]) -> None:
    """Add messages. A later revision takes the place of an earlier one, and is unread again."""
    found = tx.rows_for(_REVISIONS, inbox.c.id, (message.inbox_id for message in messages))
    stored = {row.id: row.revision for row in found}
    newest = {
        message.inbox_id: message
        for message in sorted(messages, key=lambda message: message.revision)
        if message.revision > stored.get(message.inbox_id, 0)
    }
    replaced = [{"this": message_id} for message_id in newest if message_id in stored]
    tx.each(_REMOVE, replaced)
    tx.insert(inbox, [_row(tx, message) for message in newest.values()])


def messages(
    tx: Tx,
    limit: int,
    *,
    after: str | None = None,
    unread_only: bool = False,
    kinds: Collection[MessageKind] = (),
) -> list[InboxMessage]:
    """Newest first, going on after the message with the id `after`."""
    query = _WITH_TEXTS.order_by(inbox.c.updated_at.desc(), inbox.c.id).limit(limit)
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
    return [_message(row) for row in tx.rows(query)]


def count_unread(tx: Tx, at_most: int, kinds: Collection[MessageKind] = ()) -> int:
    some = sa.select(inbox.c.id).where(_UNREAD).limit(at_most)
    if kinds:
        some = some.where(inbox.c.kind.in_(kinds))
    return int(tx.value(sa.select(sa.func.count()).select_from(some.subquery())))


def mark_result_read(tx: Tx, run_id: str) -> None:
    its_message = inbox.c.id == derive_id(MessageKind.RESULT, run_id)
    tx.execute(inbox.update().where(its_message).values(unread=False))


def note_opened(instance: Instance, run_id: str) -> None:
    """The owner is looking at a run. That takes the write lock only once, and never fails."""
    with instance.ledger.read() as tx:
        its_message = inbox.c.id == derive_id(MessageKind.RESULT, run_id)
        is_unread = tx.value(sa.select(inbox.c.unread).where(its_message))
    if is_unread:
        with suppress(LedgerUnavailable), instance.ledger.write() as tx:
            mark_result_read(tx, run_id)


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


def read(tx: Tx, typed: str) -> InboxMessage:
    """One message, which is marked as read."""
    message_id = expand(tx, inbox.c.id, typed.lower(), "message", "`watchbill inbox` lists them.")
    tx.execute(inbox.update().where(inbox.c.id == message_id).values(unread=False))
    return _message(tx.rows(_WITH_TEXTS.where(inbox.c.id == message_id))[0])


def mark_all_read(tx: Tx) -> int:
    return tx.execute(inbox.update().where(_UNREAD).values(unread=False)).rowcount


def prune(tx: Tx, before: datetime, limit: int) -> int:
    """Delete up to `limit` old messages that have been read."""
    old = sa.select(inbox.c.id).where(inbox.c.unread == sa.false(), inbox.c.updated_at < before)
    deleted = tx.execute(inbox.delete().where(inbox.c.id.in_(old.limit(limit)))).rowcount
    if deleted < limit:
        in_use = sa.select(inbox.c.text_digest).where(inbox.c.text_digest.is_not(None))
        tx.execute(long_texts.delete().where(long_texts.c.digest.in_(_DIGESTS.except_(in_use))))
    return deleted


def _message(row: Row) -> InboxMessage:
    fields = fields_of(InboxMessage, row)
    if row.text_digest:
        fields["text"] = zlib.decompress(row.compressed).decode()
    return InboxMessage(**fields)


def _put_away(tx: Tx, text: str) -> str:
    data = storable(text).encode()
    digest = digest_bytes(data)
    if not tx.value(_DIGESTS.filter_by(digest=digest)):
        tx.insert(long_texts, [{"digest": digest, "compressed": zlib.compress(data)}])
    return digest


def _row(tx: Tx, message: Message) -> dict[str, object]:
    text = message.bounded_text
    digest = _put_away(tx, text) if len(text) >= _LONG_FROM_CHARACTERS else None
    return {
        "id": message.inbox_id,
        "kind": message.kind,
        "about": message.about,
        "sender": message.sender.id,
        "title": message.title,
        "text": "" if digest else text,
        "text_digest": digest,
        "revision": message.revision,
        "updated_at": tx.now,
        "unread": True,
    }
