"""What has not arrived, counted for the health report. It holds no message's content."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import sqlalchemy as sa

from watchbill.delivery.messages import MessageKind
from watchbill.delivery.outbox import UNFINISHED, DeliveryState, deliveries
from watchbill.delivery.reasons import Reason, remedy_for
from watchbill.ledger import Tx
from watchbill.ledger.database import Row

LATELY = timedelta(days=7)

_UNROUTED = sa.select(sa.func.count()).where(
    deliveries.c.state == DeliveryState.SUPPRESSED,
    deliveries.c.text.is_not(None),
    deliveries.c.reason == Reason.ROUTE_GONE,
)


@dataclass(frozen=True)
class ChannelTrouble:
    channel: str
    error: str
    """The latest error class among the channel's deliveries that have not arrived."""
    remedy: str
    at: datetime


@dataclass(frozen=True)
class Backlog:
    waiting: int
    """Queued, in flight or between attempts, and not blocked."""
    blocked: int
    """Held by the halt, a deny rule, or a channel that is missing or has changed."""
    dead: int
    unknown: int
    incident_notices: int
    """How many of the waiting and the blocked tell of an incident."""
    oldest_waiting_at: datetime | None
    """When the oldest of the waiting and the blocked was posted."""
    channels: tuple[ChannelTrouble, ...]
    unrouted: int
    """Suppressed lately because their route was gone. A retry would still send them."""


def backlog(tx: Tx) -> Backlog:
    """Reads only deliveries that are unfinished or await the owner, however many have settled."""
    keys = [deliveries.c[name] for name in ("state", "kind", "channel", "reason", "held_under")]
    query = sa.select(
        *keys,
        sa.func.count().label("size"),
        sa.func.min(deliveries.c.posted_at).label("oldest"),
        sa.func.max(deliveries.c.changed_at).label("latest"),
    )
    undelivered = deliveries.c.state.in_([*UNFINISHED, DeliveryState.DEAD, DeliveryState.UNKNOWN])
    groups = tx.rows(query.where(undelivered).group_by(*keys))
    unfinished = [group for group in groups if group.state in UNFINISHED]
    return Backlog(
        waiting=sum(group.size for group in unfinished if not group.held_under),
        blocked=sum(group.size for group in unfinished if group.held_under),
        dead=sum(group.size for group in groups if group.state is DeliveryState.DEAD),
        unknown=sum(group.size for group in groups if group.state is DeliveryState.UNKNOWN),
        incident_notices=sum(
            group.size for group in unfinished if group.kind is MessageKind.INCIDENT
        ),
        oldest_waiting_at=min((group.oldest for group in unfinished), default=None),
        channels=_troubles(groups),
        unrouted=tx.value(_UNROUTED.where(deliveries.c.changed_at > tx.now - LATELY)),
    )


def _troubles(groups: Sequence[Row]) -> tuple[ChannelTrouble, ...]:
    latest = {}
    for group in sorted(groups, key=lambda group: (group.channel, group.latest)):
        if group.reason == Reason.RESTORED:  # That says nothing of the channel.
            continue
        if remedy := remedy_for(group.reason, group.channel):
            latest[group.channel] = ChannelTrouble(
                group.channel, group.reason, remedy, group.latest
            )
    return tuple(latest.values())
