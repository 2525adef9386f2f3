"""Standing watch: keeping duty, and the reaping and the rounds that only its holder may do."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from watchbill.automations.incidents import circuits, incidents
from watchbill.automations.scheduler import outages
from watchbill.automations.scheduler.reaping import reap
from watchbill.automations.write_context import Step
from watchbill.delivery import approvals
from watchbill.ledger import duty
from watchbill.policy import settings

_ROUNDS_EVERY = timedelta(seconds=10)
_ROUNDS_WITH_WORKERS = timedelta(seconds=1)
"""The rounds are how a revoked grant reaches a worker."""


@dataclass(frozen=True)
class Watch:
    """What a coordinator remembers of its duty. It keeps a new one only after the commit."""

    token: int
    woke_at: datetime | None = None
    """When it found that its own lease had lapsed, as after a laptop's sleep."""
    rounds_at: datetime | None = None


def keep(step: Step, watch: Watch | None) -> Watch | None:
    """Renew duty, or take it if it is free. None means that another process has it."""
    tx, scheduler = step.tx, step.config.scheduler
    held = duty.current(tx)
    if watch is None or watch.token != held.token:
        token = duty.take(tx, scheduler.duty_lease)
        if token is None:
            return None
        outages.resume(step, held.renewed_at)
        return Watch(token)
    if not _within(scheduler.renew_every, held.renewed_at, tx.now):
        duty.renew(tx, watch.token, scheduler.duty_lease)
        outages.resume(step, held.renewed_at)
    return watch if held.is_held(tx.now) else replace(watch, woke_at=tx.now)


def stand(step: Step, watch: Watch) -> tuple[Watch, bool]:
    """Reap and make the rounds. Also returns whether it left some for the next tick."""
    now = step.tx.now
    # Other processes slept too, and are owed the chance to renew that this one has just had.
    just_woke = _within(step.config.scheduler.renew_every, watch.woke_at, now)
    reaped = 0 if just_woke else reap(step)
    interval = _ROUNDS_WITH_WORKERS if step.config.temporal else _ROUNDS_EVERY
    if not _within(interval, watch.rounds_at, now):
        circuits.reopen_lapsed(step)
        incidents.remind(step)
        approvals.expire(step.tx, step.config)
        settings.audit_changes(step.tx, step.config)
        watch = replace(watch, rounds_at=now)
    return watch, reaped == step.config.scheduler.max_catch_up


def _within(span: timedelta, moment: datetime | None, now: datetime) -> bool:
    return moment is not None and abs(now - moment) < span
