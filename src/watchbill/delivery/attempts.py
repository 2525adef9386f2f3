"""The ledger's side of sending: what is due, claiming it, and recording how the attempt went.

An attempt is committed before its send begins, so a crash leaves a lease to lapse and never an
unrecorded send. Its outcome counts only under the attempt's own token. The route, the halt and the
rules are checked in the transaction that claims. A blocked delivery is held under a digest of the
policy that blocked it, and costs nothing more until that digest changes.
"""

import uuid
from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta

import sqlalchemy as sa

from watchbill.base.digests import derive_id
from watchbill.config import Config
from watchbill.config.delivery import INBOX, Channel
from watchbill.config.policy import SubjectKind
from watchbill.delivery import inbox, routes
from watchbill.delivery.messages import Letter, Message, MessageKind
from watchbill.delivery.ordering import Selection
from watchbill.delivery.outbox import (
    UNFINISHED,
    DeliveryState,
    deliveries,
    move,
    route_of,
    sender_of,
)
from watchbill.delivery.reasons import HOPELESS, UNCLEAR, Failure, Reason
from watchbill.ledger import Tx
from watchbill.ledger.database import Row
from watchbill.policy import audit, halt, owners
from watchbill.policy.rules import Subject

BACKOFF = tuple(timedelta(seconds=seconds) for seconds in (1, 10, 60, 300))
"""The last wait is repeated."""
KEEP_TRYING = timedelta(days=3)
MIN_ATTEMPTS = len(BACKOFF) + 1
"""Even for a message that is older, because it was held or the machine was off."""
LONGEST_RETRY_AFTER = timedelta(hours=1)

_PASSED_OVER_PER_CLAIM = 100
"""Bounds the time for which a long run of blocked deliveries keeps the ledger's lock."""

_HOLDS = (Reason.HALTED, Reason.DENIED_BY_RULE, Reason.CHANNEL_MISSING, Reason.CHANNEL_CHANGED)
_IS_DUE = deliveries.c.due_at <= sa.bindparam("now")
_IS_HELD = deliveries.c.held_under.is_not(None)
_IS_LAPSED = sa.and_(deliveries.c.state == DeliveryState.ATTEMPTING, _IS_DUE)
_GLANCE = sa.select(
    sa.exists().where(deliveries.c.state.in_(UNFINISHED), _IS_DUE), sa.exists().where(_IS_HELD)
)


@dataclass(frozen=True)
class Attempt:
    letter: Letter
    channel: str
    settings: Channel
    number: int
    token: str


def has_work(tx: Tx, config: Config, busy: Collection[str]) -> bool:
    """Whether a write would achieve anything, leaving aside the queues of `busy` channels."""
    any_due, any_held = tuple(tx.execute(_GLANCE, {"now": tx.now}).one())
    if any_held and tx.value(sa.select(sa.exists().where(_held_under_old_policy(tx, config)))):
        return True
    if not any_due:
        return False
    lapsed = tx.execute(sa.select(sa.exists().where(_IS_LAPSED)), {"now": tx.now}).scalar()
    return lapsed or any(name not in busy for name in due_channels(tx, Selection(tx.now)))


def reap(tx: Tx, config: Config) -> None:
    """Settle each attempt whose lease has lapsed. Nobody knows whether it arrived."""
    owner = owners.current(tx)
    for row in tx.execute(deliveries.select().where(_IS_LAPSED), {"now": tx.now}).all():
        settings = config.channels.get(row.channel)
        same_webhook = bool(
            settings and settings.webhook and routes.is_live(route_of(row), config, owner)
        )
        failure = Failure(Reason.INTERRUPTED)
        age = tx.now - row.posted_at
        _fail(tx, row.id, row.token, row.attempts, age, failure, repeatable=same_webhook)


def release_held(tx: Tx, config: Config) -> None:
    """Make due again whatever was blocked by a halt, rules or channels that have since changed."""
    release = move(tx, DeliveryState.PENDING, due_at=tx.now)
    tx.execute(release.where(_held_under_old_policy(tx, config)))


def due_channels(tx: Tx, selection: Selection) -> list[str]:
    """Those on which a delivery can be attempted now."""
    return _channels(tx, selection.has_its_turn(tx.now))


def queued_channels(tx: Tx, selection: Selection) -> list[str]:
    """Those with a delivery that is due, even if it waits for another."""
    return _channels(tx, selection.is_due())


def claim(tx: Tx, config: Config, channel: str, selection: Selection) -> Attempt | None:
    """Begin an attempt at the channel's oldest delivery that may be sent.

    Those before it are suppressed or held on the way. None does not mean that nothing is due.
    """
    due = deliveries.select().where(deliveries.c.channel == channel, selection.has_its_turn(tx.now))
    oldest = due.order_by(deliveries.c.seq).limit(1)
    for _ in range(_PASSED_OVER_PER_CLAIM):
        row = tx.row(oldest)
        if row is None:
            break
        if attempt := _admit(tx, config, row):
            return attempt
    return None


def record(tx: Tx, attempt: Attempt, failure: Failure | None) -> None:
    """Store an attempt's outcome, unless its lease was reaped in the meantime."""
    delivery_id = attempt.letter.id
    if failure:
        repeatable, age = bool(attempt.settings.webhook), tx.now - attempt.letter.posted_at
        _fail(tx, delivery_id, attempt.token, attempt.number, age, failure, repeatable=repeatable)
    else:
        # It is never sent again, and the inbox has its text.
        accept = move(tx, DeliveryState.ACCEPTED, reason=None, text="")
        tx.execute(
            accept.where(deliveries.c.id == delivery_id, deliveries.c.token == attempt.token)
        )
        if attempt.letter.kind is MessageKind.RESULT:
            inbox.mark_result_read(tx, attempt.letter.about)


def _channels(tx: Tx, condition: sa.ColumnElement[bool]) -> list[str]:
    query = sa.select(deliveries.c.channel).where(condition).distinct()
    return [row.channel for row in tx.rows(query)]


def _admit(tx: Tx, config: Config, row: Row) -> Attempt | None:
    def become(state: DeliveryState, **values: object) -> None:
        tx.execute(move(tx, state, **values).where(deliveries.c.id == row.id))

    try:
        route, letter = route_of(row), _letter(row)
    except ValueError:
        become(DeliveryState.DEAD, reason=Reason.CORRUPT)
        return None
    settings = config.channels.get(row.channel)
    if settings is None:
        become(DeliveryState.PENDING, reason=Reason.CHANNEL_MISSING, held_under=_policy(tx, config))
        return None
    owner = owners.current(tx)
    if routes.is_for_former_owner(route, config, owner):
        become(DeliveryState.SUPPRESSED, reason=Reason.ROUTE_GONE)
        return None
    if not routes.is_usable(tx, route, config, owner):
        become(DeliveryState.PENDING, reason=Reason.CHANNEL_CHANGED, held_under=_policy(tx, config))
        _tell_of_change(tx, config, route)
        return None
    decision = routes.may_send(tx, config, letter.sender, row.channel)
    if not decision.allowed:
        if row.reason != decision.ground:
            audit.record(tx, [decision.event(f"delivery {row.id}")])
        become(DeliveryState.PENDING, reason=decision.ground, held_under=_policy(tx, config))
        return None
    attempt = Attempt(letter, row.channel, settings, row.attempts + 1, uuid.uuid4().hex)
    become(
        DeliveryState.ATTEMPTING,
        authority=routes.route_to(row.channel, config, owner, row.workspace, row.preset).authority,
        attempts=attempt.number,
        token=attempt.token,
        due_at=tx.now + settings.timeout + config.scheduler.task_lease,
        reason=None if row.reason in _HOLDS else row.reason,
    )
    return attempt


def _tell_of_change(tx: Tx, config: Config, old: routes.Route) -> None:
    """Once for each new address, and in the inbox, since the channel is what is in doubt."""
    name = old.channel
    notice = Message(
        kind=MessageKind.NOTICE,
        about=f"channel:{name}#{derive_id(routes.destination(name, config))}",
        sender=Subject(SubjectKind.SYSTEM, "deliveries", old.workspace),
        route=routes.route_to(INBOX, config, owners.current(tx), old.workspace, old.preset),
        title=f"Messages to {name} are held",
        text=f"The address of the channel {name} has changed. To send them, and later ones,"
        f" to the new address, run `watchbill deliveries retry --channel {name}`.",
    )
    inbox.put(tx, [notice])


def _fail(
    tx: Tx,
    delivery_id: str,
    token: str,
    number: int,
    age: timedelta,
    failure: Failure,
    *,
    repeatable: bool,
) -> None:
    """`repeatable` says that the receiver can drop a duplicate."""
    unclear = failure.reason in UNCLEAR
    hopeless = failure.reason in HOPELESS or (unclear and not repeatable)
    if hopeless or (number >= MIN_ATTEMPTS and age >= KEEP_TRYING):
        change = move(tx, DeliveryState.UNKNOWN if unclear else DeliveryState.DEAD)
    else:
        backoff = BACKOFF[min(number, len(BACKOFF)) - 1]
        wait = max(backoff, min(failure.retry_after, LONGEST_RETRY_AFTER))
        change = move(tx, DeliveryState.RETRY_WAIT, due_at=tx.now + wait)
    fenced = change.where(deliveries.c.id == delivery_id, deliveries.c.token == token)
    tx.execute(fenced.values(reason=failure.reason))


def _letter(row: Row) -> Letter:
    if row.text is None:
        raise ValueError("A waiting delivery has no text.")
    sender = sender_of(row)
    return Letter(
        row.id, row.kind, row.about, sender, row.title, row.text, row.revision, row.posted_at
    )


def _policy(tx: Tx, config: Config) -> str:
    halted = halt.current(tx) is not None
    rules = (rule.model_dump_json() for rule in config.rules)
    channels = (f"{name} {routes.destination(name, config)}" for name in sorted(config.channels))
    return derive_id(str(halted), *rules, *channels)


def _held_under_old_policy(tx: Tx, config: Config) -> sa.ColumnElement[bool]:
    policy = _policy(tx, config)
    # Two ranges can be read from the index, where `!=` would visit every held row.
    return sa.or_(deliveries.c.held_under < policy, deliveries.c.held_under > policy)
