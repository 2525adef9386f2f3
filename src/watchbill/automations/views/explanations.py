"""Why an automation did or did not run, in words, with what to do about it."""

from collections.abc import Iterator
from datetime import datetime

from watchbill.automations.definitions.applied import Automation
from watchbill.automations.incidents import circuits, incidents
from watchbill.automations.runs import history, tasks
from watchbill.automations.states import (
    AutomationState,
    CircuitState,
    RunStatus,
    Skip,
    Trigger,
    explain_skip,
)
from watchbill.automations.views import events
from watchbill.automations.views.endings import outcome_words, remedy_words
from watchbill.automations.views.reasons import Reason
from watchbill.base.phrases import words
from watchbill.base.records import Record
from watchbill.changes import store
from watchbill.ledger import Tx, duty
from watchbill.policy import halt

START_DAEMON = "Start `watchbill serve`, or keep it running with `watchbill install service`."

_HOW_TO_CHANGE = {
    "recovery": "Use `watchbill recovery enable` or `watchbill recovery disable`.",
    "heartbeat": "Edit its checklist, or [heartbeat] in config.toml.",
    "runbooks": "Use `watchbill runbook drive` or `watchbill runbook cancel`.",
}


class Explanation(Record):
    id: str
    reasons: tuple[Reason, ...]
    """What stands in its way now, and then what last happened."""
    next_at: datetime | None


def how_to_change(system_owner: str) -> str:
    """The remedy for an automation that a part of Watchbill keeps."""
    return _HOW_TO_CHANGE.get(system_owner, f"Use the commands or settings of {system_owner}.")


def explain(tx: Tx, automation: Automation, why_paused: Reason | None = None) -> Explanation:
    blockages = list(_blocked_queue(tx, automation))
    live = _live_work(tx, automation, queue_is_blocked=bool(blockages))
    obstacles = _obstacles(tx, automation, why_paused)
    reasons = [*obstacles, *blockages, *live, *events.explain(tx, automation)]
    for past in _past(tx, automation):
        if past.code == "never-ran" and any(each.code == "running" for each in reasons):
            continue
        told = any(past.remedy in earlier.remedy for earlier in reasons)
        reasons.append(past.model_copy(update={"remedy": ""}) if told else past)
    return Explanation(id=automation.id, reasons=tuple(reasons), next_at=automation.due_at)


def _obstacles(tx: Tx, automation: Automation, why_paused: Reason | None) -> Iterator[Reason]:
    name = automation.id
    if stop := halt.current(tx):
        remedy = "Run `watchbill unhalt` when it is safe."
        yield Reason(code="halted", message="Watchbill is halted.", remedy=remedy, at=stop.since)
    if automation.definition is None:
        message, remedy = explain_skip("definition-unreadable", name)
        yield Reason(code="definition-unreadable", message=message, remedy=remedy)
    if why_paused:
        yield why_paused
    elif automation.state is not AutomationState.ACTIVE:
        paused = automation.state is AutomationState.PAUSED
        remedy = f"Run `watchbill resume {name}`." if paused else "Apply its file to bring it back."
        if automation.system_owner:
            remedy = how_to_change(automation.system_owner)
        message = f"It is {automation.state}."
        yield Reason(
            code=automation.state, message=message, remedy=remedy, at=automation.changed_at
        )
    elif not automation.has_more:
        message = "Its schedule has no more times."
        yield Reason(code="finished", message=message, remedy="Apply it with a new schedule.")
    elif not duty.current(tx).is_alive(tx.now):
        message = "No daemon is running, so nothing starts by itself."
        yield Reason(code="no-daemon", message=message, remedy=START_DAEMON)

    if automation.due_at and automation.definition and not automation.definition.queue:
        for held in (each for each in store.waiting(tx, [name]) if each.work.stops_the_schedule):
            message = f"Its slots are skipped until you decide on the run {held.work.short_id}."
            _, remedy = explain_skip(Skip.CHANGE_WAITING, name)
            yield Reason(code="undecided", message=message, remedy=remedy, at=held.changed_at)

    circuit = circuits.lookup(tx, [name]).get((name, automation.digest))
    if circuit and circuit.state is not CircuitState.CLOSED:
        has_events = automation.definition and automation.definition.on
        effect = "nothing starts" if has_events else "slots are skipped"
        message = f"It {circuit.standing}, so {effect}."
        yield Reason(
            code="circuit-open", message=message, remedy=circuit.way_out, at=circuit.opened_at
        )
    elif incident := incidents.unresolved(tx, [name]).get(name):
        message = f"It has an incident that is {incident.state}: {words(incident.code)}."
        yield Reason(code="incident", message=message, remedy=incident.remedy, at=incident.since)


def _blocked_queue(tx: Tx, automation: Automation) -> Iterator[Reason]:
    if queue := automation.definition and automation.definition.queue:
        for blockage in incidents.unresolved(tx, [incidents.of_queue(queue)]).values():
            message = f"Its work waits for the queue {queue}."
            yield Reason(
                code=blockage.code, message=message, remedy=blockage.remedy, at=blockage.since
            )


def _live_work(tx: Tx, automation: Automation, *, queue_is_blocked: bool) -> Iterator[Reason]:
    live = tasks.of_automations(tx, [automation.id])
    for task in [t for t in live if t.is_active or t.attempts or t.put_off or not t.is_an_event][
        :5
    ]:
        run = f"Run {task.id[:8]}"
        if task.lease_ends_at and task.lease_ends_at <= tx.now:
            message = f"{run} was {task.state} in a process that has died or frozen."
            yield Reason(
                code="lease-expired", message=message, remedy=f"{START_DAEMON} It settles this."
            )
        elif task.is_active:
            remedy = f"To stop it: watchbill cancel {task.id[:8]}"
            yield Reason(
                code="running", message=f"{run} is under way.", remedy=remedy, at=task.started_at
            )
        elif task.put_off:
            message = f"{run} is put off: {task.put_off.failure.message}"
            remedy = f"It starts again by itself. To drop it: watchbill cancel {task.id[:8]}"
            yield Reason(code="put-off", message=message, remedy=remedy, at=task.not_before)
        elif task.attempts:
            yield Reason(
                code="retry-wait", message=f"{run} waits to be tried again.", at=task.not_before
            )
        elif queue_is_blocked:
            yield Reason(code="queued", message=f"{run} has not begun.", at=task.scheduled_at)
        else:
            message = f"{run} waits for earlier work to end."
            remedy = (
                "To run more at once, raise max_concurrency under [scheduler]. Runs that change"
                " one folder, or that need the rest of one budget, still take turns."
            )
            yield Reason(code="queued", message=message, remedy=remedy, at=task.scheduled_at)


_ENDINGS: dict[str, str] = {
    RunStatus.TIMED_OUT: "timed out",
    RunStatus.CANCELLED: "was cancelled",
    RunStatus.UNKNOWN: "ended unknown",
}
_TOLD_WHILE_THEY_LAST = (Skip.CIRCUIT_OPEN, Skip.HALTED)
"""These have their own reason and remedy among the obstacles, and afterwards need none."""


def _past(tx: Tx, automation: Automation) -> Iterator[Reason]:
    last = history.ended(tx, 1, automation_id=automation.id)
    skips = history.skipped(tx, automation.id, 50)
    for run in last:
        assert run.diagnostic is not None
        practice = f"a {run.mode.replace('-', ' ')}" if run.mode.is_practice else None
        kind = practice or ("late" if run.late else run.event)
        which = f"{run.run_id[:8]} ({kind})" if kind else run.run_id[:8]
        message = f"Its last run, {which}, {_ENDINGS.get(run.status, run.status)}."
        message = f"{message} {outcome_words(run)}".strip()
        if run.delivery_reason == "suppress-exact":
            message += " It had nothing to report, so nothing was sent."
        elif run.delivery and run.delivery != "accepted":
            reason = f" ({words(run.delivery_reason)})" if run.delivery_reason else ""
            message += f" Its delivery is {words(run.delivery)}{reason}."
        code, remedy = run.diagnostic.code, remedy_words(run)
        yield Reason(code=code, message=message, remedy=remedy, at=run.scheduled_at)
    for reason in dict.fromkeys(skip.reason for skip in skips):
        alike = [skip for skip in skips if skip.reason == reason]
        count = sum(skip.slots for skip in alike)
        cause, remedy = explain_skip(reason, automation.id)
        what = "event" if all(skip.trigger is Trigger.EVENT for skip in alike) else "slot"
        slots = f"1 recent {what} was" if count == 1 else f"{count:,} recent {what}s were"
        is_recent = not last or alike[0].noticed_at >= last[0].scheduled_at
        is_gone = what == "event" and reason == Skip.RESTORED  # Only its sender can repeat it.
        still_matters = is_recent and reason not in _TOLD_WHILE_THEY_LAST and not is_gone
        yield Reason(
            code=reason,
            message=f"{slots} skipped. {cause}",
            remedy=remedy if still_matters else "",
            at=alike[0].last_slot,
        )
    if not last and not skips:
        yield Reason(code="never-ran", message="It has not run yet.")
