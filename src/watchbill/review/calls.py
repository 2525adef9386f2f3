"""Making the held calls that the owner has approved.

They go through a toolbox like the run's, in the job's own workspace and sandbox, so a call does
what it would have done. The approval stands in for the job's grant, which may have changed since.
A halt or a rule that denies the call still stops it.
"""

import asyncio
import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from watchbill.agents.journal import CallEntry, Journal, Outcome, Step
from watchbill.agents.turn import Turn
from watchbill.automations.definitions.definition import AgentWork, Definition
from watchbill.automations.dispatch.admission import denial
from watchbill.automations.dispatch.gate import with_arguments
from watchbill.automations.executors import skill_files
from watchbill.base.cancel import CancelReason, CancelSignal
from watchbill.base.errors import BadInput, Refused
from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.changes import held_calls, store
from watchbill.changes.confinement import reach_in
from watchbill.changes.held_calls import CallState, HeldCall
from watchbill.config.policy import Action, Initiator, ResourceKind
from watchbill.instance import Instance
from watchbill.policy import audit, halt, rules
from watchbill.policy.proposals import ProposalState
from watchbill.review.cases import Case
from watchbill.sandbox.planning import configured


def require_known(case: Case, numbers: Collection[int]) -> None:
    for number in set(numbers) - {call.number for call in case.held.calls}:
        message = f"The run {case.work.short_id} has no held call {number}."
        remedy = f"Nothing was changed. See them with: watchbill pending {case.work.short_id}"
        raise BadInput("unknown-call", message, remedy)


def make(case: Case, leave_out: Collection[int]) -> None:
    """Make the calls in order, until one fails. The rest may depend on it, and go on waiting."""
    work, instance = case.work, case.engine.instance
    with case.writing() as ctx:
        held_calls.leave_out(ctx.tx, work.run_id, leave_out)
        # A run can be approved while another continues it, and can be continued twice.
        for other_id in store.related(ctx.tx, work):
            held_calls.leave_out_repeats(ctx.tx, work.run_id, other_id)
    try:
        if waiting := case.held.waiting_calls:
            case.engine.pool.call(_Making(instance, case.definition, work.run_id).make(waiting))
    except Failed as failed:
        why = instance.secrets().redact(failed.failure.message)
        landed = "The changes have landed, but the" if work.branch else "The"
        message = f"{landed} held calls have not all been made. {why}"
        remedy = f"{failed.failure.remedy} Then see them with: watchbill pending {work.short_id}"
        raise Refused(failed.failure.code, message, remedy) from failed
    with case.writing() as ctx:
        if not (held := store.get(ctx.tx, work.run_id)).waiting_calls:
            store.close_calls(ctx.tx, held, ProposalState.APPROVED)


@dataclass
class _Making:
    """It is its own toolbox's gate."""

    instance: Instance
    definition: Definition
    run_id: str
    number: int = 0
    """That of the call whose turn it is."""

    async def make(self, calls: Sequence[HeldCall]) -> None:
        from watchbill.agents.tools.toolbox import Request, Toolbox

        secrets, cancel = self.instance.secrets(), CancelSignal(self.instance.clock)
        timeout = self.definition.limits.timeout.total_seconds()
        timer = asyncio.get_running_loop().call_later(timeout, cancel.set, CancelReason.DEADLINE)
        turn, journal = await self._turn(calls), Journal(self, secrets)
        toolbox = Toolbox(turn, self.instance.home, secrets, journal, cancel)
        try:
            await cancel.guard(toolbox.open(wire_name=lambda tool: tool.name), Phase.SETUP)
            for place, call in enumerate(calls):
                self.number = call.number
                (result,) = await toolbox.perform([Request(call.tool, json.dumps(call.arguments))])
                exited_badly = call.tool == "shell" and not result.startswith("Exit code 0.")
                has_failed = toolbox.outcomes[place] is Outcome.ERROR or exited_badly
                state = CallState.FAILED if has_failed else CallState.MADE
                await asyncio.to_thread(self._end, state, result)
                if has_failed:
                    return
        finally:
            timer.cancel()
            journal.close()
            await toolbox.close()

    async def record(self, steps: Sequence[Step]) -> None:
        return

    async def admit(self, call: CallEntry, steps: Sequence[Step]) -> None:
        await asyncio.to_thread(self._begin, call)

    def _begin(self, call: CallEntry) -> None:
        permission = rules.Permission(Action.CALL, ResourceKind.TOOL, call.tool)
        request = rules.Request(self.definition.subject, permission, Initiator.FOREGROUND)
        is_asked = halt.requested(self.instance.home) is not None
        in_force = self.instance.config.latest().rules
        with self.instance.ledger.write() as tx:
            is_halted = halt.current(tx) is not None or is_asked
            decision = rules.decide_granted(request, halted=is_halted, rules=in_force)
            if decision.allowed and not held_calls.begin(tx, self.run_id, self.number):
                details = ("call-taken", "Another process has taken them over.", "Let it finish.")
                raise Failed(FailureClass.POLICY, Phase.TOOL, *details)
            event = decision.event(f"held call {self.number} of run {self.run_id}")
            audit.record(tx, [with_arguments(event, call)])
        if not decision.allowed:
            raise denial(decision, Phase.TOOL)

    def _end(self, state: CallState, result: str) -> None:
        with self.instance.ledger.write() as tx:
            held_calls.end(tx, self.run_id, self.number, state, result)

    async def _turn(self, calls: Sequence[HeldCall]) -> Turn:
        work, home = self.definition.work, self.instance.home
        assert isinstance(work, AgentWork)
        folder = Path(self.definition.workspace)
        choice = work.sandbox or configured(home, folder)
        reach = await reach_in(folder, None, choice, home, work.commands_outside)
        _, reach = await skill_files.provide(work, reach)
        return Turn(
            run_id=self.run_id,
            agent=work.agent,
            prompt="",
            workspace=folder,
            reach=reach,
            tools=tuple({call.tool for call in calls}),
            fetch_hosts=work.fetch_hosts,
            pass_env=work.pass_env,
        )
