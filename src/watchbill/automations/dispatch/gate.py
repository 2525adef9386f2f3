"""The gate, which a run must pass before each tool call, and which stores its journal.

The call and the decision are committed together before the call is made, so the ledger shows what a
run may have done even when a crash leaves nothing else.
"""

import asyncio
import json
from collections.abc import Sequence

from watchbill.agents.journal import CallEntry, Step
from watchbill.automations.dispatch.admission import denial
from watchbill.automations.runs import journal, tasks
from watchbill.automations.runs.tasks import Claim
from watchbill.base.cancel import CancelReason, stopped
from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.config.policy import Action, ResourceKind
from watchbill.instance import Instance
from watchbill.ledger import LedgerUnavailable, Tx
from watchbill.policy import audit, grants
from watchbill.policy.rules import Decision, Ground, Permission, Request

MAX_AUDITED_CHARACTERS = 300


class LedgerGate:
    def __init__(self, instance: Instance, claim: Claim) -> None:
        self._instance = instance
        self._claim = claim

    async def record(self, steps: Sequence[Step]) -> None:
        await asyncio.to_thread(self._commit, steps, None)

    async def admit(self, call: CallEntry, steps: Sequence[Step]) -> None:
        await asyncio.to_thread(self._commit, steps, call)

    def _commit(self, steps: Sequence[Step], call: CallEntry | None) -> None:
        task = self._claim.task
        try:
            with self._instance.ledger.write() as tx:
                journal.store(tx, task.id, task.attempts + 1, steps)
                refusal = self._decide(tx, call) if call else None
        except LedgerUnavailable as error:
            details = (error.code, error.message, error.remedy)
            refusal = Failed(FailureClass.INFRASTRUCTURE, Phase.TOOL, *details, retryable=True)
        if refusal:
            raise refusal

    def _decide(self, tx: Tx, call: CallEntry) -> Failed | None:
        claimed, definition, tool = self._claim.task, self._claim.definition, call.tool
        task = tasks.still_held(tx, [claimed]).get(claimed.id)
        permission = Permission(Action.CALL, ResourceKind.TOOL, tool)
        request = Request(definition.subject, permission, claimed.initiator)
        if reason := task.cancel_reason if task else CancelReason.LEASE_LOST:
            event = audit.Event(str(request.subject), "call", f"tool:{tool}", "denied", reason)
            audit.record(tx, [with_arguments(event, call)])
            return stopped(reason, Phase.TOOL)
        if tool in definition.tools and claimed.is_production:
            (decision,) = grants.check(tx, self._instance.config.latest(), [request])
        else:
            decision = Decision(request, Ground.NO_GRANT)  # No rule can widen the allowlist.
        audit.record(tx, [with_arguments(decision.event(f"run {claimed.id}"), call)])
        return None if decision.allowed else denial(decision, Phase.TOOL)


def with_arguments(event: audit.Event, call: CallEntry) -> audit.Event:
    """The audit is never pruned, so it gets only the start of each. The journal has them whole."""
    arguments = call.arguments
    if isinstance(arguments, dict):
        room = max(MAX_AUDITED_CHARACTERS // (len(arguments) or 1), 20)
        arguments = {
            name: _start(value, room) if isinstance(value, str) else value
            for name, value in arguments.items()
        }
    shown = _start(json.dumps(arguments, ensure_ascii=False), 2 * MAX_AUDITED_CHARACTERS)
    return event._replace(detail=f"{event.detail}, {shown}")


def _start(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}…"
