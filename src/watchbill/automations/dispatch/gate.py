"""The gate, which a run must pass before each tool call, and which stores its journal.

The call and the decision are committed together before the call is made, so the ledger shows what a
run may have done even when a crash leaves nothing else.
"""

import asyncio
import json
from collections.abc import Callable, Sequence
from typing import TypeVar

from watchbill.agents.journal import CallEntry, Step
from watchbill.automations.dispatch import permissions
from watchbill.automations.dispatch.admission import denial
from watchbill.automations.runs import journal, tasks
from watchbill.automations.runs.tasks import Claim
from watchbill.base.cancel import CancelReason, CancelSignal, stopped
from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.config.policy import Action, ResourceKind
from watchbill.instance import Instance
from watchbill.ledger import LedgerLost, LedgerUnavailable, Tx
from watchbill.policy import audit, halt
from watchbill.policy.rules import Decision, Ground, Permission, Request

MAX_AUDITED_CHARACTERS = 300

_RETRY_SECONDS = 0.25

T = TypeVar("T")


async def patiently(step: Callable[[], T], cancel: CancelSignal, phase: Phase) -> T:
    """Do a step on the ledger, and wait out a lock or a restart until the run's time is up."""

    async def keep_trying() -> T:
        while True:
            try:
                return await asyncio.to_thread(step)
            except LedgerLost as error:
                raise _failed(error, phase) from error
            except LedgerUnavailable:
                await asyncio.sleep(_RETRY_SECONDS)

    return await cancel.guard(keep_trying(), phase)


def _failed(error: LedgerUnavailable, phase: Phase) -> Failed:
    details = (error.code, error.message, error.remedy)
    return Failed(FailureClass.INFRASTRUCTURE, phase, *details, retryable=True)


class LedgerGate:
    def __init__(self, instance: Instance, claim: Claim, cancel: CancelSignal) -> None:
        self._instance = instance
        self._claim = claim
        self._cancel = cancel

    async def record(self, steps: Sequence[Step]) -> None:
        """This need not wait, since the journal offers the steps again."""
        try:
            await asyncio.to_thread(self._commit, steps, None)
        except LedgerUnavailable as error:
            raise _failed(error, Phase.TOOL) from error

    async def admit(self, call: CallEntry, steps: Sequence[Step]) -> None:
        await patiently(lambda: self._commit(steps, call), self._cancel, Phase.TOOL)

    def _commit(self, steps: Sequence[Step], call: CallEntry | None) -> None:
        task = self._claim.task
        with self._instance.ledger.write() as tx:
            journal.store(tx, task.id, task.attempts + 1, steps)
            refusal = self._decide(tx, call) if call else None
        if refusal:
            raise refusal

    def _decide(self, tx: Tx, call: CallEntry) -> Failed | None:
        claimed, definition, tool = self._claim.task, self._claim.definition, call.tool
        task = tasks.still_held(tx, [claimed]).get(claimed.id)
        permission = Permission(Action.CALL, ResourceKind.TOOL, tool)
        request = Request(definition.subject, permission, claimed.initiator)
        reason = task.cancel_reason if task else CancelReason.LEASE_LOST
        if not reason and halt.requested(self._instance.home) is not None:
            reason = CancelReason.HALT
        if reason:
            event = audit.Event(str(request.subject), "call", f"tool:{tool}", "denied", reason)
            audit.record(tx, [with_arguments(event, call)])
            return stopped(reason, Phase.TOOL)
        if tool in definition.tools and claimed.mode.has_tools:
            (decision,) = permissions.check(
                tx, self._instance.config.latest(), [(claimed, request)]
            )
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
