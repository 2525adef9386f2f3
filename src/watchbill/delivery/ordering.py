"""Whose turn it is. A channel is a queue, so after an outage its backlog arrives in order.

A delivery waits for each earlier one of its channel that is queued, in flight or between attempts.
So an outage costs one request for each wait, however long the queue is. Held deliveries are out of
the queue, and keep back only their own later revisions.

A receiver may refuse one message and take all others, which from here looks like an outage. So just
after a delivery that has long been refused is refused again, those behind it get a try. Only a
result may then pass a message of its own sender: the notices of a run or runbook keep their order.
"""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta

import sqlalchemy as sa

from watchbill.delivery.messages import MessageKind
from watchbill.delivery.outbox import DeliveryState, deliveries
from watchbill.delivery.reasons import Reason

_REFUSALS_BEFORE_PASSING = 10
_TIME_TO_PASS = timedelta(seconds=10)

_earlier, _later = deliveries.alias("earlier"), deliveries.alias("later")
_AWAITS_EARLIER_REVISION = sa.exists().where(
    _earlier.c.about == deliveries.c.about,
    _earlier.c.kind == deliveries.c.kind,
    _earlier.c.revision < deliveries.c.revision,
    # Concatenation keeps the planner on the index of `about`, and off those of the whole queue.
    _earlier.c.channel + "" == deliveries.c.channel,
    sa.or_(_earlier.c.due_at.is_not(None), _earlier.c.held_under.is_not(None)),
)


@dataclass(frozen=True)
class Selection:
    """Those due by a time, and perhaps only those about certain ids and the ones ahead of them."""

    due_by: datetime
    about: Collection[str] | None = None

    def is_due(self) -> sa.ColumnElement[bool]:
        due = sa.and_(deliveries.c.due_at <= self.due_by, deliveries.c.token.is_(None))
        if self.about is None:
            return due
        return due & sa.exists().where(
            _later.c.about.in_(self.about),
            _later.c.channel + "" == deliveries.c.channel,
            _later.c.seq >= deliveries.c.seq,
            _later.c.due_at.is_not(None),
        )

    def has_its_turn(self, now: datetime) -> sa.ColumnElement[bool]:
        return sa.and_(self.is_due(), ~_awaits_earlier(now), ~_AWAITS_EARLIER_REVISION)


def _awaits_earlier(now: datetime) -> sa.Exists:
    may_be_passed = sa.and_(
        _earlier.c.state == DeliveryState.RETRY_WAIT,
        _earlier.c.reason.in_([Reason.SERVER_ERROR, Reason.SERVICE_ERROR]),
        _earlier.c.attempts >= _REFUSALS_BEFORE_PASSING,
        _earlier.c.changed_at > now - _TIME_TO_PASS,
        sa.or_(deliveries.c.kind == MessageKind.RESULT, _earlier.c.sender != deliveries.c.sender),
    )
    return sa.exists().where(
        _earlier.c.channel == deliveries.c.channel,
        _earlier.c.seq < deliveries.c.seq,
        _earlier.c.due_at.is_not(None),
        # Or a clock that is set back would stop the channel until it had caught up.
        _earlier.c.changed_at <= now,
        ~may_be_passed,
    )
