"""What the health report says about messages that have not arrived."""

from collections.abc import Iterator

from watchbill.base.findings import Finding
from watchbill.base.phrases import count, words
from watchbill.delivery.backlog import Backlog

CODES = frozenset(
    {
        "channel-failing",
        "notices-pending",
        "dead-letters",
        *(f"deliveries-{how}" for how in ("waiting", "blocked", "unknown", "unrouted")),
    }
)

_SETTLE = "`watchbill deliveries retry --state {0}`, or `watchbill deliveries cancel --state {0}`."


def findings(backlog: Backlog, *, daemon_alive: bool) -> Iterator[Finding]:
    for trouble in backlog.channels:
        yield Finding(
            code="channel-failing",
            subject=trouble.channel,
            message=f"Sending to the channel {trouble.channel} fails: {words(trouble.error)}.",
            remedy=f"{trouble.remedy} Then run `watchbill channel test {trouble.channel}`.",
        )
    if backlog.incident_notices:
        yield Finding(
            code="notices-pending",
            message=f"The outbox holds {count(backlog.incident_notices, 'notice')} of incidents.",
            remedy="`watchbill inbox` has them too. `watchbill deliveries` says what holds them.",
        )
    if backlog.waiting:
        yield Finding(
            code="deliveries-waiting",
            message=f"The outbox holds {count(backlog.waiting, 'message')} still to be sent.",
            remedy="The daemon sends them." if daemon_alive else "Start `watchbill serve`.",
            needs_owner=not daemon_alive,
        )
    if backlog.blocked:
        yield Finding(
            code="deliveries-blocked",
            message=f"The halt, a deny rule or a missing or changed channel holds back"
            f" {count(backlog.blocked, 'message')}.",
            remedy="`watchbill deliveries` says which, and how to send them on.",
        )
    if backlog.dead:
        yield Finding(
            code="dead-letters",
            message=f"Sending was given up for {count(backlog.dead, 'message')}.",
            remedy=f"Fix the channel. Then run {_SETTLE.format('dead')}",
        )
    if backlog.unknown:
        yield Finding(
            code="deliveries-unknown",
            message=f"It is not known whether {count(backlog.unknown, 'message')} arrived.",
            remedy=f"Look at the receiving end. Then run {_SETTLE.format('unknown')}",
        )
    if backlog.unrouted:
        yield Finding(
            code="deliveries-unrouted",
            message=f"A changed owner or channel left {count(backlog.unrouted, 'message')} unsent.",
            remedy="See `watchbill deliveries --state suppressed`, and retry those you want.",
            needs_owner=False,
        )
