"""Ending attempts.

Every way in which an attempt ends comes through `conclude`. It queues a retry or writes the run,
and in the same transaction it stores the result, settles the budget, moves the circuit and the
incident, and posts the message. An attempt that is put off has not ended, and does none of that.
Callers pass tasks as they stand in this transaction.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import takewhile
from typing import NamedTuple

from watchbill.automations.definitions import applied
from watchbill.automations.definitions import store as definitions
from watchbill.automations.definitions.definition import Definition
from watchbill.automations.dispatch import offers
from watchbill.automations.dispatch.result_messages import result_message
from watchbill.automations.incidents import circuits, incidents
from watchbill.automations.receipts import (
    NO_USAGE,
    Diagnostic,
    Receipt,
    Result,
    Settlement,
    SideEffects,
    diagnose,
    not_begun,
    unstored,
)
from watchbill.automations.runs import activity, journal, memory, results, tasks, totals
from watchbill.automations.runs.tasks import Claim, Task
from watchbill.automations.runs.totals import Totals
from watchbill.automations.states import RunStatus, Skip, Trigger, explain_skip
from watchbill.automations.tables import attempts, runs
from watchbill.automations.write_context import WriteContext
from watchbill.base.failures import Failed, Failure, FailureClass, Phase
from watchbill.config.automations import RetrySafety
from watchbill.delivery import outbox
from watchbill.policy import budgets
from watchbill.schedule import Schedule

LONGEST_BACKOFF = timedelta(hours=1)
LONGEST_QUIET_OUTAGE = timedelta(hours=6)
"""Longer than a subscription's usage window of five hours."""
OVERTAKEN = "put-off-to-next-slot"

_NO_TIME = timedelta()
_BY_THE_OWNER = {Skip.PAUSED, Skip.DELETED, Skip.HALTED, Skip.RESTORED, Skip.ABANDONED}
_FINAL = {
    *(Skip.DELETED, Skip.RESTORED, Skip.COALESCED, Skip.SUPERSEDED),
    *(Skip.CIRCUIT_OPEN, Skip.UNREADABLE),  # These meet an event only if it has an old definition.
}


class Ending(NamedTuple):
    task: Task
    definition: Definition | None
    """None when it can no longer be read."""
    receipt: Receipt
    may_retry: bool = True


def conclude(ctx: WriteContext, endings: Sequence[Ending]) -> None:
    if not endings:
        return
    tx = ctx.tx
    for task, _, receipt, _ in endings:
        if receipt.steps:
            journal.store(tx, task.id, task.attempts + 1, receipt.steps)
    endings = [_with_earlier_use(ending) for ending in endings]
    again = _to_retry(ctx, endings)
    retried = [ending for ending in endings if ending.task.id in again]
    final = _store_results(ctx, [ending for ending in endings if ending.task.id not in again])

    everything = retried + final
    diagnostics = {
        each.task.id: diagnose(each.receipt, _settlement(each, each.task.id in again))
        for each in everything
    }
    _settle(ctx, everything, diagnostics)
    tried = [_attempt_row(each, diagnostics) for each in everything if each.task.is_active]
    tx.insert(attempts, tried, ended_at=tx.now)

    tasks.requeue(tx, [_retry(ctx, each, diagnostics[each.task.id].budget) for each in retried])
    tasks.remove(tx, [ending.task for ending in final])
    summed = [
        (each, totals.of_run(tx, each.task, diagnostics[each.task.id], each.receipt.usage))
        for each in final
    ]
    tx.insert(runs, [_run_row(ctx, each, total) for each, total in summed], ended_at=tx.now)
    activity.add(tx, ((each.receipt.status, total) for each, total in summed))

    ended = [
        (Claim(each.task, each.definition, each.task.digest), each.receipt)
        for each in final
        if each.definition and each.task.digest
    ]
    memory.keep(tx, ended)
    reported = [
        (claim, receipt)
        for claim, receipt in ended
        if claim.task.is_production and claim.task.trigger not in ctx.wiring.driven
    ]
    circuits.record(ctx, reported)
    incidents.record(ctx, reported)
    offered = offers.record(tx, reported)
    messages = (result_message(*each, offered.get(each[0].task.id)) for each in reported)
    outbox.post(tx, ctx.config, [message for message in messages if message])
    for listen in ctx.wiring.terminal_listeners:
        listen(ctx, ended)


def drop(ctx: WriteContext, unstarted: Sequence[tuple[Task, str]]) -> None:
    """End tasks that are not running. One that was tried before gets a run; others are skipped.

    An event is kept instead, if the reason is one that passes.
    """
    kept = {task.id: task for task, why in unstarted if task.is_an_event and why not in _FINAL}
    if kept:
        tasks.requeue(ctx.tx, [task for task in kept.values() if task.is_active])
        unstarted = [(task, why) for task, why in unstarted if task.id not in kept]
    untried = [(task, why) for task, why in unstarted if not (task.attempts or task.put_off)]
    tasks.skip(ctx.tx, untried)
    for task, reason in unstarted:
        if task.put_off:
            end_unstarted(ctx, task, given_up(ctx, task, task.put_off.failure, reason))
        elif task.attempts:
            end_unstarted(ctx, task, _retry_dropped(ctx, task, reason))


def end_unstarted(ctx: WriteContext, task: Task, failure: Failure) -> None:
    """Write the run of a task that is not running."""
    digest = task.digest or applied.by_id(ctx.tx, [task.automation_id])[task.automation_id].digest
    definition = definitions.load(ctx.tx, [digest]).get(digest)
    receipt = not_begun(failure)
    conclude(ctx, [Ending(task._replace(digest=digest), definition, receipt, may_retry=False)])


def _retry_dropped(ctx: WriteContext, task: Task, reason: str) -> Failure:
    """Unless the owner dropped it, the last attempt's failure stands, and opens an incident."""
    cause, remedy = explain_skip(reason, task.automation_id)
    dropped = f"Its retry was dropped. {cause}"
    latest = attempts.select().filter_by(run_id=task.id, number=task.attempts)
    last: Diagnostic = ctx.tx.execute(latest).one().diagnostic
    if reason in _BY_THE_OWNER or last.failure_class is None or last.phase is None:
        return Failed(FailureClass.CANCELLED, Phase.ADMISSION, reason, dropped, remedy).failure
    message = f"{last.message} {dropped}"
    return Failed(last.failure_class, last.phase, last.code, message, last.remedy).failure


def given_up(ctx: WriteContext, task: Task, failure: Failure, reason: str) -> Failure:
    """How a run ends that can wait no longer for its provider.

    The next slot does the same work, so nothing is lost to it until the outage has gone on for
    long. Then what the run waited for is its failure, and opens an incident.
    """
    cause, remedy = explain_skip(reason, task.automation_id)
    if reason in _BY_THE_OWNER:
        return Failed(FailureClass.CANCELLED, Phase.ADMISSION, reason, cause, remedy).failure
    if reason == Skip.SUPERSEDED:
        if ctx.tx.now - _waiting_since(ctx, task) < LONGEST_QUIET_OUTAGE:
            message = f"{failure.message} It was put off, and its next slot took its place."
            return Failed(FailureClass.CANCELLED, failure.phase, OVERTAKEN, message, "").failure
        cause = "Its next slot came first."
    message = f"{failure.message} It was put off, and then lost. {cause}"
    return failure.model_copy(update={"message": message, "retry_after": None})


def _waiting_since(ctx: WriteContext, task: Task) -> datetime:
    """The first of the slots, up to this one, that gave way to each other in a row."""
    own = runs.select().filter_by(automation_id=task.automation_id, mode=task.mode)
    newest_first = own.order_by(runs.c.seq.desc())
    other = ctx.tx.row(newest_first.where(runs.c.status != RunStatus.CANCELLED).limit(1))
    since = ctx.tx.rows(newest_first.where(runs.c.seq > (other.seq if other else 0)))
    overtaken = takewhile(lambda run: run.diagnostic.code == OVERTAKEN, since)
    return min([task.scheduled_at, *(run.scheduled_at for run in overtaken)])


def _with_earlier_use(ending: Ending) -> Ending:
    """With what the same attempt had used before it was put off."""
    earlier, receipt = ending.task.put_off, ending.receipt
    if earlier is None or not earlier.has_spent:
        return ending
    usage = earlier.usage + receipt.usage
    return ending._replace(receipt=receipt.but(usage=usage, began=True, prompt_sent=True))


def _to_retry(ctx: WriteContext, endings: Sequence[Ending]) -> set[str]:
    return may_go_on(ctx, [ending.task for ending in endings if _tries_again(ending)])


def may_go_on(ctx: WriteContext, willing: Sequence[Task]) -> set[str]:
    """A probe gets one attempt, and so does an automation that was paused while it ran."""
    names = [task.automation_id for task in willing]
    probes, paused = circuits.probe_ids(ctx.tx, names), applied.paused_among(ctx.tx, names)
    return {
        task.id
        for task in willing
        if task.id not in probes and (task.requester or task.automation_id not in paused)
    }


def _tries_again(ending: Ending) -> bool:
    task, definition, failure = ending.task, ending.definition, ending.receipt.failure
    if not (ending.may_retry and definition and failure and task.is_production):
        return False
    if task.cancel_reason or task.attempts >= definition.max_retries:
        return False
    if failure.failure_class is FailureClass.UNKNOWN:
        return definition.retry_safety is RetrySafety.IDEMPOTENT
    return failure.retryable and ending.receipt.side_effects is SideEffects.NONE


def _retry(ctx: WriteContext, ending: Ending, settlement: Settlement) -> Task:
    task = ending.task
    assert ending.definition is not None
    backoff = min(ending.definition.retry_backoff * 2**task.attempts, LONGEST_BACKOFF)
    return task._replace(
        attempts=task.attempts + 1,
        put_off=None,
        not_before=ctx.tx.now + backoff,
        reservation=task.reservation if settlement is Settlement.CARRIED else None,
    )


def _store_results(ctx: WriteContext, endings: Sequence[Ending]) -> list[Ending]:
    """The same endings, each with its result as it was stored, or else as `unknown`."""
    stored = results.store(ctx.tx, {each.task.id: each.receipt.result for each in endings})
    return [_as_stored(ending, stored.get(ending.task.id)) for ending in endings]


def _as_stored(ending: Ending, result: Result | None) -> Ending:
    receipt = ending.receipt
    if result is receipt.result:
        return ending
    return ending._replace(receipt=receipt.but(result=result) if result else unstored(receipt))


def _settlement(ending: Ending, retrying: bool) -> Settlement:
    if ending.task.reservation is None:
        return Settlement.NONE
    shares_reservation = ending.definition is None or ending.definition.is_idempotent_routine
    if retrying and shares_reservation:
        return Settlement.CARRIED
    if ending.receipt.began or (shares_reservation and ending.task.attempts):
        return Settlement.FINALISED
    return Settlement.RELEASED


def _settle(
    ctx: WriteContext, endings: Sequence[Ending], diagnostics: dict[str, Diagnostic]
) -> None:
    uses, unused = {}, []
    for task, definition, receipt, _ in endings:
        settlement = diagnostics[task.id].budget
        if task.reservation and settlement is Settlement.FINALISED:
            uses[task.reservation] = _use(ctx, task, definition, receipt)
        elif task.reservation and settlement is Settlement.RELEASED:
            unused.append(task.reservation)
    budgets.finalise(ctx.tx, uses)
    budgets.release(ctx.tx, unused)


def _use(
    ctx: WriteContext, task: Task, definition: Definition | None, receipt: Receipt
) -> budgets.Use:
    """Unknown usage keeps what was reserved, but an agent's workflow may have reserved it all."""
    usage = receipt.usage
    is_direct_workflow = definition and definition.request and definition.work.kind == "workflow"
    if is_direct_workflow and receipt.status is RunStatus.UNKNOWN:
        usage = journal.reported_usage(journal.read(ctx.tx, task.id, kinds=["usage"])) or NO_USAGE
        return budgets.Use(usage.tokens or 0, usage.cost or 0)
    return budgets.Use(usage.tokens, usage.cost)


def _attempt_row(ending: Ending, diagnostics: dict[str, Diagnostic]) -> dict[str, object]:
    task, _, receipt, _ = ending
    return {
        "run_id": task.id,
        "number": task.attempts + 1,
        "digest": task.digest,
        "status": receipt.status,
        "started_at": task.started_at,
        "diagnostic": diagnostics[task.id],
        "usage": receipt.usage,
    }


def _run_row(ctx: WriteContext, ending: Ending, total: Totals) -> dict[str, object]:
    task, definition, receipt, _ = ending
    return {
        "id": task.id,
        "automation_id": task.automation_id,
        "digest": task.digest,
        "workspace": definition.workspace if definition else "",
        "preset": definition.preset if definition else "",
        "trigger": task.trigger,
        "mode": task.mode,
        "status": receipt.status,
        "scheduled_at": task.scheduled_at,
        "started_at": task.started_at,
        "late": definition is not None and _is_late(ctx, task, definition.schedule),
        "attempts": task.attempts + task.is_active,
        "diagnostic": total.diagnostic,
        "usage": total.usage,
        "reported_usage": total.reported_usage,
        "context_digest": receipt.context_digest,
    }


def _is_late(ctx: WriteContext, task: Task, schedule: Schedule | None) -> bool:
    if task.trigger is not Trigger.SCHEDULE or task.started_at is None or schedule is None:
        return False
    over = task.started_at - task.scheduled_at - ctx.config.scheduler.misfire_grace
    return over > (schedule.jitter or _NO_TIME)
