"""Dealing with tasks whose holder has let go of them, or has stopped renewing its lease."""

from collections.abc import Sequence

import sqlalchemy as sa

from watchbill.automations.definitions import applied
from watchbill.automations.definitions import store as definitions
from watchbill.automations.dispatch import outcomes
from watchbill.automations.dispatch.materialise import write_off
from watchbill.automations.dispatch.outcomes import Ending
from watchbill.automations.events import sources
from watchbill.automations.receipts import Receipt, lost
from watchbill.automations.remote import handovers
from watchbill.automations.runs import tasks
from watchbill.automations.runs.tasks import Task
from watchbill.automations.states import Skip, TaskState
from watchbill.automations.tables import tasks as table
from watchbill.automations.write_context import WriteContext
from watchbill.base.cancel import stopped
from watchbill.base.failures import Phase
from watchbill.ledger import Query, duty

_OVERDUE = (
    table.select()
    .where(
        sa.or_(
            table.c.lease_ends_at <= sa.bindparam("now"),
            # Given before the clock was set back. A living holder would have renewed it since.
            table.c.lease_ends_at > sa.bindparam("too_far"),
        )
    )
    .order_by(table.c.lease_ends_at)
    .limit(sa.bindparam("limit"))
)
_LAPSED = Query(_OVERDUE)
_LAPSED_HERE = Query(_OVERDUE.where(~handovers.IS_ON_A_WORKER))
"""An attempt on a worker outlives its holder, so it is taken over and not written off."""


def reap(ctx: WriteContext) -> int:
    """Take back a batch of expired leases, and return how many."""
    lapsed = _LAPSED_HERE if ctx.config.temporal else _LAPSED
    now, scheduler = ctx.tx.now, ctx.config.scheduler
    too_far = now + 2 * scheduler.task_lease
    rows = ctx.tx.fetch(lapsed, now=now, too_far=too_far, limit=scheduler.max_catch_up)
    expired = [Task._make(row) for row in rows]
    if not expired:
        return 0
    give_back(ctx, [task for task in expired if task.state is not TaskState.RUNNING])
    receipt = lost("lease-expired", "The process that was running it died or froze.")
    _lose_running(ctx, expired, receipt, may_retry=True)
    return len(expired)


def reap_if_no_daemon(ctx: WriteContext) -> None:
    """With duty free, this transaction stands in for it, so that a crash blocks no manual run."""
    if not duty.current(ctx.tx).is_held(ctx.tx.now):
        reap(ctx)


def give_back(ctx: WriteContext, unstarted: Sequence[Task]) -> None:
    """Queue tasks again that never started, unless nobody wants them any more."""
    for task in unstarted:
        if task.cancel_reason:
            outcomes.end_unstarted(ctx, task, stopped(task.cancel_reason, Phase.SETUP).failure)
        elif task.requester:
            outcomes.drop(ctx, [(task, Skip.ABANDONED)])
        else:
            tasks.requeue(ctx.tx, [task])


def close_the_past(ctx: WriteContext) -> None:
    """For a restored backup: whatever was due or live in it may have been done since."""
    tx = ctx.tx
    live = tasks.where(tx)
    outcomes.drop(ctx, [(t, Skip.RESTORED) for t in live if t.state is not TaskState.RUNNING])
    receipt = lost("restored", "It was running when the restored backup was made.")
    _lose_running(ctx, live, receipt, may_retry=False)
    write_off(ctx, applied.due(tx, tx.now, None), tx.now, Skip.RESTORED)
    sources.start_afresh(tx)


def _lose_running(
    ctx: WriteContext, found: Sequence[Task], receipt: Receipt, *, may_retry: bool
) -> None:
    running = [task for task in found if task.state is TaskState.RUNNING]
    frozen = definitions.load(ctx.tx, (task.digest for task in running if task.digest))
    # Nobody is left to run the retry of a requested task.
    endings = [
        Ending(task, frozen.get(task.digest or ""), receipt, may_retry and not task.requester)
        for task in running
    ]
    outcomes.conclude(ctx, endings)
    handovers.forget(ctx.tx, running)
