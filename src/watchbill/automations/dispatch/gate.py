"""The gate, which a run must pass before each tool call.

Its decision is committed before the call is made, so the audit shows what a run may have done even
when a crash leaves nothing else.
"""

import asyncio
from collections.abc import Sequence

from watchbill.agents.journal import CallEntry, Step
from watchbill.automations.dispatch.admission import denial
from watchbill.automations.runs import tasks
from watchbill.automations.runs.tasks import Claim
from watchbill.base.cancel import CancelReason, stopped
from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.config.policy import Action, ResourceKind
from watchbill.instance import Instance
from watchbill.ledger import LedgerUnavailable, Tx
from watchbill.policy import audit, grants
from watchbill.policy.rules import Decision, Ground, Permission, Request


class LedgerGate:
    def __init__(self, instance: Instance, claim: Claim) -> None:
        self._instance = instance
        self._claim = claim

    async def record(self, steps: Sequence[Step]) -> None:
        return

    async def admit(self, call: CallEntry, steps: Sequence[Step]) -> None:
        if refusal := await asyncio.to_thread(self._ask, call.tool):
            raise refusal

    def _ask(self, tool: str) -> Failed | None:
        try:
            with self._instance.ledger.write() as tx:
                return self._decide(tx, tool)
        except LedgerUnavailable as error:
            details = (error.code, error.message, error.remedy)
            return Failed(FailureClass.INFRASTRUCTURE, Phase.TOOL, *details, retryable=True)

    def _decide(self, tx: Tx, tool: str) -> Failed | None:
        claimed, definition = self._claim.task, self._claim.definition
        task = tasks.still_held(tx, [claimed]).get(claimed.id)
        permission = Permission(Action.CALL, ResourceKind.TOOL, tool)
        request = Request(definition.subject, permission, claimed.initiator)
        if reason := task.cancel_reason if task else CancelReason.LEASE_LOST:
            event = audit.Event(str(request.subject), "call", f"tool:{tool}", "denied", reason)
            audit.record(tx, [event])
            return stopped(reason, Phase.TOOL)
        if tool in definition.tools and claimed.is_production:
            (decision,) = grants.check(tx, self._instance.config.latest(), [request])
        else:
            decision = Decision(request, Ground.NO_GRANT)  # No rule can widen the allowlist.
        audit.record(tx, [decision.event(f"run {claimed.id}")])
        return None if decision.allowed else denial(decision, Phase.TOOL)
