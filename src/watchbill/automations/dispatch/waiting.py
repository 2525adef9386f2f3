"""Why an event waits, where a slot would be skipped or refused.

A schedule has a next slot, but nobody sends an accepted event again. So it stays queued for as long
as something that can pass is in its way, and those behind it keep their order. That is decided anew
by each tick, so nothing has to remember to wake it. Only an automation's first event is looked at.

Whatever stops a claim later (`claims.hold_back`, a circuit, the budget) must also be seen here, or
the scheduler would pick the same event over and over.
"""

from watchbill.automations.definitions import applied
from watchbill.automations.incidents import circuits, incidents
from watchbill.automations.receipts import Wait
from watchbill.automations.runs import charges, payloads
from watchbill.automations.runs.tasks import Claim
from watchbill.automations.states import AutomationState, Skip, explain_skip
from watchbill.automations.write_context import WriteContext
from watchbill.base.failures import Failed
from watchbill.delivery import outbox
from watchbill.delivery.messages import Message, MessageKind
from watchbill.policy import halt


class Turns:
    """For one transaction's picking."""

    def __init__(self, ctx: WriteContext) -> None:
        self._ctx = ctx
        self._taken: set[str] = set()

    def lets_in(self, claim: Claim) -> bool:
        """Other work may pass an automation's events, but only if the first of those waits."""
        task = claim.task
        if not task.is_an_event:
            return not (task.automation_id in self._taken and task.is_production)
        wait = _obstacle(self._ctx, claim)
        if payloads.note_wait(self._ctx.tx, task.id, wait) and wait:
            _tell(self._ctx, claim, wait)
        if wait is None:
            self._taken.add(task.automation_id)
        return wait is None


def _obstacle(ctx: WriteContext, claim: Claim) -> Wait | None:
    tx, (task, definition, digest) = ctx.tx, claim
    name = definition.id
    automation = applied.by_id(tx, [name])[name]
    if halt.current(tx):
        return Wait(code=Skip.HALTED)
    if automation.state is AutomationState.PAUSED:
        return Wait(code=Skip.PAUSED)
    if not ctx.wiring.executor_for(definition).is_available(definition):
        message, remedy = explain_skip(Skip.UNAVAILABLE, name)
        return Wait(code=Skip.UNAVAILABLE, message=message, remedy=remedy)
    for check in ctx.wiring.dispatch_checks:
        if code := check(tx, [definition]).get(name):
            return Wait(code=code, message=explain_skip(code, name)[0])
    try:
        if not task.reservation and (charge := charges.unaffordable(tx, claim, ctx.config)):
            message = f"The budget of {charge.budget} is spent."
            remedy, until = charges.spent(charge).remedy, charge.window.end
            return Wait(code=charges.BUDGET_SPENT, message=message, remedy=remedy, until=until)
    except Failed as unusable:
        return Wait(**unusable.failure.model_dump(include={"code", "message", "remedy"}))
    # No probe can close the circuit of an older definition, to which a retry is pinned.
    if digest == automation.digest and circuits.would_refuse(ctx, claim):
        return Wait(code=Skip.CIRCUIT_OPEN)
    return None


def _tell(ctx: WriteContext, claim: Claim, wait: Wait) -> None:
    """Of what the owner has not caused or been told. A spent budget is told once a period."""
    definition = claim.definition
    if wait.until:
        notice = Message(
            kind=MessageKind.NOTICE,
            about=f"{definition.id}#events@{wait.until:%Y%m%dT%H%M%S}",
            sender=definition.subject,
            route=definition.notice_route,
            title=f"{definition.id}: events are waiting for the budget",
            text=f"{wait.message} {wait.remedy}\nMore: watchbill why {definition.id}",
        )
        outbox.post(ctx.tx, ctx.config, [notice])
    elif wait.remedy:
        incidents.report(ctx, definition, claim.digest, wait.code, wait.remedy)
    elif wait.code == Skip.CIRCUIT_OPEN:
        circuit = circuits.lookup(ctx.tx, [definition.id])[definition.id, claim.digest]
        incidents.report_old_circuit(ctx, claim, circuit.code, circuit.way_out)
