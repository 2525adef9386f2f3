"""Holding duty, and the sweep that only its holder may do."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from watchbill.automations.incidents import circuits, incidents
from watchbill.automations.scheduler import outages
from watchbill.automations.scheduler.reaping import reap
from watchbill.automations.write_context import WriteContext
from watchbill.delivery import approvals
from watchbill.ledger import duty
from watchbill.policy import settings

_SWEEP_EVERY = timedelta(seconds=10)
_SWEEP_WITH_WORKERS = timedelta(seconds=1)
"""The sweep is how a revoked grant reaches a worker."""


@dataclass(frozen=True)
class HeldDuty:
    """What a coordinator remembers of its duty. It keeps a new one only after the commit."""

    token: int
    woke_at: datetime | None = None
    """When it found that its own lease had lapsed, as after a laptop's sleep."""
    swept_at: datetime | None = None


def hold(ctx: WriteContext, ours: HeldDuty | None) -> HeldDuty | None:
    """Renew duty, or take it if it is free. None means that another process has it."""
    tx, scheduler = ctx.tx, ctx.config.scheduler
    held = duty.current(tx)
    if ours is None or ours.token != held.token:
        token = duty.take(tx, scheduler.duty_lease)
        if token is None:
            return None
        outages.resume(ctx, held.renewed_at)
        return HeldDuty(token)
    if not _within(scheduler.renew_every, held.renewed_at, tx.now):
        duty.renew(tx, ours.token, scheduler.duty_lease)
        outages.resume(ctx, held.renewed_at)
    return ours if held.is_held(tx.now) else replace(ours, woke_at=tx.now)


def sweep(ctx: WriteContext, ours: HeldDuty) -> tuple[HeldDuty, bool]:
    """Reap, and end what has run out of time. Also says whether some is left for the next tick."""
    now = ctx.tx.now
    # Other processes slept too, and are owed the chance to renew that this one has just had.
    just_woke = _within(ctx.config.scheduler.renew_every, ours.woke_at, now)
    reaped = 0 if just_woke else reap(ctx)
    interval = _SWEEP_WITH_WORKERS if ctx.config.temporal else _SWEEP_EVERY
    if not _within(interval, ours.swept_at, now):
        circuits.reopen_lapsed(ctx)
        incidents.remind(ctx)
        approvals.expire(ctx.tx, ctx.config)
        settings.audit_changes(ctx.tx, ctx.config)
        ours = replace(ours, swept_at=now)
    return ours, reaped == ctx.config.scheduler.max_catch_up


def _within(span: timedelta, moment: datetime | None, now: datetime) -> bool:
    return moment is not None and abs(now - moment) < span
