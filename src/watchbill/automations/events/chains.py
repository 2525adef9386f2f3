"""`after`: one automation's success is another's event, in the transaction that records it."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from watchbill.automations.definitions import applied
from watchbill.automations.definitions.definition import Definition
from watchbill.automations.events import queue, sources
from watchbill.automations.events.queue import Event
from watchbill.automations.receipts import Receipt
from watchbill.automations.runs import previous
from watchbill.automations.runs.tasks import Claim
from watchbill.automations.states import SourceKind
from watchbill.automations.tables import event_sources
from watchbill.automations.write_context import WriteContext
from watchbill.base.errors import BadInput
from watchbill.ledger import Tx


def hear_of_runs(ctx: WriteContext, ended: Sequence[tuple[Claim, Receipt]]) -> None:
    """There is no sender to refuse, so an event is taken during a pause, and past the backlog.

    Only a success queues anything, and a tick records those before it picks what to start.
    """
    tx = ctx.tx
    for name, leader in sources.followers(tx, {claim.definition.id for claim, _ in ended}):
        events = [
            Event((SourceKind.AFTER, task.id), f"after {leader} {task.id[:8]}", result.output, "")
            for task, result in ((c.task, r.result) for c, r in ended if r.did_its_work)
            if task.automation_id == leader
            and task.is_production
            and not previous.is_trial(tx, task.id)
        ]
        follower = applied.by_id(tx, [name])[name]
        if events and follower.definition:
            queue.accept(ctx, follower, events)


def require_sound(tx: Tx, definition: Definition) -> None:
    """Once it is stored: all that it follows exist, and none of them follows it."""
    if not (definition.on and definition.on.after):
        return
    for other in definition.on.after:
        if (found := applied.find(tx, other).id) != other:
            message = f"There is no automation {other!r}."
            raise BadInput("not-found", message, f"Did you mean {found!r}?")
    graph = TopologicalSorter[str]()
    for row in tx.rows(event_sources.select().filter_by(kind=SourceKind.AFTER)):
        graph.add(row.automation_id, row.subject)
    try:
        graph.prepare()
    except CycleError as error:
        if definition.id in (cycle := error.args[1]):
            message = f"This makes a cycle, which would never end: {' -> '.join(cycle)}."
            raise BadInput("after-cycle", message, "Remove `after` from one of them.") from None
