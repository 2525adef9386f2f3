"""Putting a run off while its provider is away.

Only work that has changed nothing is put off, so beginning it again repeats nothing that matters.
It is no failure and uses no attempt. Its reservation is given back, unless it has used tokens: then
it keeps the reservation, and those tokens count toward the attempt that follows.
"""

import logging
from collections.abc import Sequence
from datetime import timedelta

from watchbill.agents.journal import Step, WaitEntry
from watchbill.automations.definitions.definition import Definition
from watchbill.automations.dispatch import outcomes
from watchbill.automations.dispatch.outcomes import Ending
from watchbill.automations.receipts import PutOff, Receipt, SideEffects
from watchbill.automations.runs import journal, tasks
from watchbill.automations.runs.tasks import Task
from watchbill.automations.states import Skip
from watchbill.automations.write_context import WriteContext
from watchbill.policy import budgets

logger = logging.getLogger(__name__)

FIRST_WAIT = timedelta(minutes=1)
LONGEST_BACKOFF = timedelta(minutes=30)
MOST_TIMES = 48
"""About a day, where the provider does not say how long to wait."""


def put_off_or_conclude(ctx: WriteContext, endings: Sequence[Ending]) -> list[Ending]:
    """Deal with work that has come back, and return the endings that were not put off."""
    waiting = _choose(ctx, endings)
    live = tasks.of_automations(ctx.tx, (task.automation_id for task in waiting.values()))
    next_slot_is_here = {t.automation_id for t in live if t.is_a_slot and not t.is_active}
    ended = []
    for ending in endings:
        later = waiting.get(ending.task.id)
        if later is None:
            ended.append(ending)
        elif later.is_a_slot and later.automation_id in next_slot_is_here:
            ended.append(_overtaken(ctx, ending))
        else:
            _put_off(ctx, ending, later)
    outcomes.conclude(ctx, ended)
    return ended


def _choose(ctx: WriteContext, endings: Sequence[Ending]) -> dict[str, Task]:
    waiting = [
        later
        for task, definition, receipt, may_retry in endings
        if may_retry and definition and (later := _later(ctx, task, definition, receipt))
    ]
    if not waiting:
        return {}
    going_on = outcomes.may_go_on(ctx, waiting)
    return {task.id: task for task in waiting if task.id in going_on}


def _overtaken(ctx: WriteContext, ending: Ending) -> Ending:
    assert ending.receipt.failure is not None
    failure = outcomes.given_up(ctx, ending.task, ending.receipt.failure, Skip.SUPERSEDED)
    return ending._replace(receipt=ending.receipt.but(failure=failure), may_retry=False)


def _put_off(ctx: WriteContext, ending: Ending, later: Task) -> None:
    tx, task, why = ctx.tx, ending.task, later.put_off
    assert why is not None
    seconds = (later.not_before - tx.now).total_seconds()
    wait = WaitEntry(seconds=seconds, reason=f"The run is put off. {why.failure.message}")
    last = Step(writer=f"put-off-{task.token}", position=0, entry=wait)
    journal.store(tx, task.id, task.attempts + 1, [*ending.receipt.steps, last])
    if task.reservation and not later.reservation:
        budgets.release(tx, [task.reservation])
    tasks.requeue(tx, [later])
    until, code = f"{later.not_before.astimezone():%Y-%m-%d %H:%M %Z}", why.failure.code
    logger.warning("%s %s: put off until %s (%s)", task.automation_id, task.id[:8], until, code)


def _later(ctx: WriteContext, task: Task, definition: Definition, receipt: Receipt) -> Task | None:
    """The task as it is to wait, or None if this receipt is to end its attempt."""
    failure, earlier = receipt.failure, task.put_off
    if failure is None or failure.retry_after is None or task.cancel_reason:
        return None
    if receipt.side_effects is not SideEffects.NONE or receipt.result.branch:
        return None
    # Somebody who waits at a terminal wants an answer, but a drive is there to go on.
    if not task.is_production or (task.requester and task.trigger not in ctx.wiring.driven):
        return None
    times = earlier.times if earlier else 0
    spent_twice = earlier and earlier.has_spent and receipt.usage.tokens != 0
    if times >= MOST_TIMES or spent_twice:
        return None
    backoff = min(FIRST_WAIT * 2 ** min(times, 10), LONGEST_BACKOFF)
    until = ctx.tx.now + max(timedelta(seconds=failure.retry_after), backoff)
    if definition.schedule and not definition.schedule.is_active_at(until):
        return None
    usage = earlier.usage + receipt.usage if earlier and earlier.has_spent else receipt.usage
    waiting = PutOff(failure=failure, times=times + 1, usage=usage)
    reservation = task.reservation if waiting.has_spent else None
    return task._replace(put_off=waiting, not_before=until, reservation=reservation)
