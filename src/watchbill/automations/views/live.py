"""A run that has not ended: what it has used of its limits, or what it waits for."""

from collections.abc import Sequence
from datetime import timedelta

from watchbill.automations.definitions import applied
from watchbill.automations.definitions import store as definitions
from watchbill.automations.definitions.definition import Definition
from watchbill.automations.incidents import incidents
from watchbill.automations.receipts import Wait
from watchbill.automations.runs import charges, journal, tasks
from watchbill.automations.runs.journal import JournalLine
from watchbill.automations.runs.tasks import Claim, Task
from watchbill.automations.states import Skip
from watchbill.automations.views import events
from watchbill.automations.views.explanations import START_DAEMON
from watchbill.base.records import Record
from watchbill.config import Config
from watchbill.ledger import Tx, duty
from watchbill.policy import halt

_COUNTED = ("request", "call", "usage", "wait")
_HELD_UP_BY = {
    Skip.HALTED: ("Watchbill is halted.", "Run `watchbill unhalt` when it is safe."),
    Skip.PAUSED: ("Its automation is paused.", "Run `watchbill resume {id}`."),
    Skip.CIRCUIT_OPEN: ("Its automation is stopped after a failure.", "See `watchbill why {id}`."),
}


class Gauge(Record):
    used: float | None
    """None when the provider does not say."""
    limit: float | None


class Live(Record):
    """The gauges are of the attempt under way, as its limits are."""

    wait: Wait | None
    is_stopping: bool
    seconds: Gauge | None = None
    calls: Gauge | None = None
    tokens: Gauge | None = None
    cost: Gauge | None = None


def of(tx: Tx, config: Config, run_id: str) -> Live | None:
    """None for a run that has ended."""
    if (task := tasks.by_id(tx, [run_id]).get(run_id)) is None:
        return None
    definition = _definition_of(tx, task)
    if not task.is_active:
        return Live(wait=_why_queued(tx, task, definition), is_stopping=False)
    lines = journal.read(tx, run_id, attempt=task.attempts + 1, kinds=_COUNTED)
    live = Live(wait=_why_idle(tx, task, definition, lines), is_stopping=bool(task.cancel_reason))
    if not (definition and task.digest and task.started_at):
        return live
    limits, took = definition.limits, tx.now - task.started_at
    live = live.but(seconds=Gauge(used=took.total_seconds(), limit=limits.timeout.total_seconds()))
    if definition.tools and task.mode.has_tools:
        calls = sum(line.entry.kind == "call" for line in lines)
        live = live.but(calls=Gauge(used=calls, limit=limits.max_tool_calls))
    if definition.agent is None:
        return live
    usage = journal.reported_usage(lines)
    is_unused = all(line.entry.kind != "usage" for line in lines)
    tokens, cost = (usage.tokens, usage.cost) if usage else (0, 0) if is_unused else (None, None)
    ceiling = charges.ceiling_reserved(tx, Claim(task, definition, task.digest), config)
    limits = limits.but(ceiling=ceiling or limits.ceiling)
    return live.but(
        tokens=Gauge(used=tokens, limit=limits.most_tokens),
        cost=Gauge(used=cost, limit=limits.most_cost),
    )


def _definition_of(tx: Tx, task: Task) -> Definition | None:
    """A task that has no digest yet will take the newest."""
    if task.digest:
        return definitions.load(tx, [task.digest]).get(task.digest)
    automation = applied.by_id(tx, [task.automation_id]).get(task.automation_id)
    return automation.definition if automation else None


def _why_queued(tx: Tx, task: Task, definition: Definition | None) -> Wait:
    name = task.automation_id
    if halt.current(tx):
        return _in_words(Wait(code=Skip.HALTED), name)
    if blocked := _queue_blocked(tx, definition):
        return blocked
    if task.not_before > tx.now:
        code, message = "queue", "Its queue cannot take it yet."
        if task.put_off:
            code, message = "put-off", f"It is put off. {task.put_off.failure.message}"
        elif task.attempts:
            code, message = "retry-wait", "Its last attempt failed, and it will be tried again."
        return Wait(code=code, message=message, until=task.not_before)
    if not (task.requester or duty.current(tx).is_alive(tx.now)):
        return Wait(code="no-daemon", message="No scheduler is running.", remedy=START_DAEMON)
    if task.is_an_event and (wait := events.waiting(tx, name, 1)[0].waits_for):
        return _in_words(wait, name)
    others = (each for each in tasks.of_automations(tx, [name]) if each.is_production)
    ahead = next((each for each in others if each.is_active or each.seq < task.seq), None)
    if ahead and task.is_production:
        message = "It starts when an earlier run of this automation has ended."
        return Wait(code="queued", message=message, remedy=f"See `watchbill result {ahead.id}`.")
    if tasks.any_leased(tx):
        message = "It starts when other runs leave room for it, and are done with what they share."
        return Wait(code="queued", message=message)
    return Wait(code="queued", message="Nothing is in its way, so it starts in a moment.")


def _why_idle(
    tx: Tx, task: Task, definition: Definition | None, lines: Sequence[JournalLine]
) -> Wait | None:
    if task.lease_ends_at and task.lease_ends_at <= tx.now:
        message = "The process that ran it has died or frozen."
        remedy = "" if duty.current(tx).is_alive(tx.now) else f"{START_DAEMON} It settles this."
        return Wait(code="lease-expired", message=message, remedy=remedy)
    if not lines:
        return _queue_blocked(tx, definition)
    if (entry := lines[-1].entry).kind == "wait":
        until = lines[-1].at + timedelta(seconds=entry.seconds)
        return Wait(code="provider", message=entry.reason, until=until)
    return None


def _queue_blocked(tx: Tx, definition: Definition | None) -> Wait | None:
    if queue := definition and definition.queue:
        for blockage in incidents.unresolved(tx, [incidents.of_queue(queue)]).values():
            message = f"Work waits for the queue {queue}."
            return Wait(code=blockage.code, message=message, remedy=blockage.remedy)
    return None


def _in_words(wait: Wait, automation_id: str) -> Wait:
    if wait.message:
        return wait
    message, remedy = _HELD_UP_BY[Skip(wait.code)]
    return wait.but(message=message, remedy=remedy.format(id=automation_id))
