"""Work that waits because its queue is blocked: Temporal is down, or the queue has no worker.

Work that has not been handed over goes back to `queued`, where it holds no slot and no budget, and
its overlap policy applies as usual. A queue has one incident, however many automations wait for it.
"""

import logging
from collections.abc import Sequence
from datetime import timedelta

from watchbill.automations.definitions import applied
from watchbill.automations.definitions import store as definitions
from watchbill.automations.engine import Engine
from watchbill.automations.executors.remote import Blocked, Reading
from watchbill.automations.incidents import incidents
from watchbill.automations.remote import handovers
from watchbill.automations.runs import tasks
from watchbill.automations.runs.tasks import Claim, Task
from watchbill.automations.write_context import WriteContext
from watchbill.ledger import Tx

logger = logging.getLogger(__name__)

SHORTEST_DELAY = timedelta(seconds=1)
LONGEST_DELAY = timedelta(seconds=30)


def postpone(ctx: WriteContext, claimed: Sequence[Task]) -> None:
    """Look again after a tenth of the wait so far, so that a long outage costs little."""
    now = ctx.tx.now
    later = []
    for task in claimed:
        delay = min(max((now - task.scheduled_at) / 10, SHORTEST_DELAY), LONGEST_DELAY)
        later.append(task._replace(not_before=now + delay))
    tasks.requeue(ctx.tx, later)


def record(ctx: WriteContext, readings: Sequence[tuple[Claim, Reading]]) -> None:
    """Open the incident of each queue that blocks unattended work, and resolve those that don't."""
    by_subject: dict[str, tuple[Claim, Reading]] = {}
    for claim, reading in readings:
        subject = incidents.of_queue(str(claim.definition.queue))
        if reading.blocked is None:
            by_subject.setdefault(subject, (claim, reading))
        elif not claim.task.requester:
            by_subject[subject] = (claim, reading)
    standing = incidents.unresolved(ctx.tx, by_subject)
    for subject, (claim, reading) in by_subject.items():
        incident, blocked = standing.get(subject), reading.blocked
        if blocked and (incident is None or incident.code != blocked.code):
            incidents.report_queue(ctx, claim, blocked.code, blocked.remedy)
        elif incident and not blocked:
            incidents.resolve(ctx, subject)


def tell_workers(engine: Engine) -> None:
    """Send the cancels that the ledger holds, since no coordinator may be there to do it."""
    fleet = engine.wiring.fleet
    if fleet is None or engine.instance.config.latest().temporal is None:
        return
    with engine.instance.ledger.read() as tx:
        reasons = handovers.to_cancel(tx)
    if reasons:
        try:
            engine.pool.call(fleet.cancel(reasons))
        except Blocked as blocked:
            logger.warning("%s The daemon tells the workers once it can.", blocked.message)


def resolve_idle(engine: Engine) -> None:
    """Resolve the incident of each queue that nothing waits for any more."""
    with engine.instance.ledger.read() as tx:
        if not _idle(tx):
            return
    with engine.write() as ctx:
        for subject in _idle(ctx.tx):
            incidents.resolve(ctx, subject)


def _idle(tx: Tx) -> set[str]:
    troubled = set(filter(incidents.queue_of, incidents.unresolved(tx)))
    if not troubled:
        return troubled
    live = tasks.where(tx)
    pinned = definitions.load(tx, (task.digest for task in live if task.digest))
    newest = applied.positions(tx, (task.automation_id for task in live if not task.digest))
    about_to_wait = applied.due(tx, tx.now, None)
    waiting = [*pinned.values(), *(each.definition for each in newest + about_to_wait)]
    return troubled - {incidents.of_queue(each.queue) for each in waiting if each and each.queue}
