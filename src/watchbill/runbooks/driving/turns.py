"""One turn: an agent run with the runbook's tools, a briefing, and the pause guard in its gate.

A host loads none of its hooks in a run, so the gate is the guard. A pause or an end also marks the
run as cancelled in its own transaction, which stops whatever call is under way.
"""

import asyncio
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from watchbill.agents.journal import CallEntry, Gate, Step
from watchbill.agents.runners import Runners
from watchbill.automations.definitions.definition import AgentWork
from watchbill.automations.dispatch.gate import patiently
from watchbill.automations.executors.agent import AgentExecutor
from watchbill.automations.executors.executor import Snapshot
from watchbill.automations.receipts import Receipt, not_begun
from watchbill.automations.runs import history, tasks
from watchbill.base.cancel import CancelReason, CancelSignal, stopped
from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.changes.worktrees import Worktree
from watchbill.config.agents import McpServer
from watchbill.instance import Instance
from watchbill.ledger import Tx
from watchbill.runbooks import fence, store
from watchbill.runbooks.driving import briefing
from watchbill.runbooks.driving.automation import DRAFTING_TOOL, SERVER
from watchbill.runbooks.guard.tools import is_life_cycle
from watchbill.runbooks.model.runbook import Runbook
from watchbill.runbooks.model.states import ENDED, State
from watchbill.runbooks.operations import check_files
from watchbill.sandbox import selection, toolchains

COMPLETED = "runbook-completed"


@dataclass(frozen=True)
class _GuardedGate:
    gate: Gate
    stop_if_fenced: Callable[[str], None]
    cancel: CancelSignal

    async def record(self, steps: Sequence[Step]) -> None:
        await self.gate.record(steps)

    async def admit(self, call: CallEntry, steps: Sequence[Step]) -> None:
        await patiently(lambda: self.stop_if_fenced(call.tool), self.cancel, Phase.TOOL)
        await self.gate.admit(call, steps)


class TurnExecutor(AgentExecutor):
    is_whole_job = False

    def __init__(self, instance: Instance, runners: Runners) -> None:
        super().__init__(runners, instance.secrets)
        self._instance = instance

    async def execute(self, snapshot: Snapshot, gate: Gate, cancel: CancelSignal) -> Receipt:
        guard = _GuardedGate(gate, partial(self._stop_if_fenced, snapshot), cancel)
        try:
            work = await patiently(lambda: self._work(snapshot), cancel, Phase.SETUP)
        except Failed as error:
            return not_begun(error.failure)
        definition = snapshot.definition.but(work=work)
        briefed = replace(snapshot, definition=definition)
        receipt = await super().execute(briefed, guard, cancel)
        was_ended = receipt.failure and receipt.failure.code == CancelReason.RUNBOOK_ENDED
        if was_ended and await asyncio.to_thread(self._has_completed, snapshot):
            return receipt.but(failure=None, code=COMPLETED)
        return receipt

    async def _standing_worktree(self, snapshot: Snapshot) -> Worktree | None:
        def find() -> Worktree | None:
            with self._instance.ledger.read() as tx:
                return check_files.worktree_of(_runbook(tx, snapshot))

        return await asyncio.to_thread(find)

    def _work(self, snapshot: Snapshot) -> AgentWork:
        """The frozen work, as it applies to the runbook now. It gains no tool."""
        work = snapshot.definition.work
        assert isinstance(work, AgentWork)
        with self._instance.ledger.read() as tx:
            details = store.details(tx, work.runbook or "")
            last_turn = _last_turn(tx, snapshot.definition.id)
        if details is None or details.drive is None or details.drive.turn != snapshot.run_id:
            message = "This automation runs only as a turn of its runbook."
            remedy = "Use `watchbill runbook drive`."
            raise Failed(FailureClass.EXECUTION, Phase.SETUP, "not-a-turn", message, remedy)
        runbook = details.runbook
        if runbook.state is State.EXECUTING:
            prompt = briefing.for_work(details, work.prompt, last_turn)
            tools = [tool for tool in work.tools if tool != DRAFTING_TOOL]
        elif runbook.awaits_draft:
            prompt = briefing.for_revision(details)
            tools = [tool for tool in work.tools if self._only_reads(work, tool)] + [DRAFTING_TOOL]
        else:
            raise stopped(_reason(runbook), Phase.SETUP)
        servers = {**work.agent.mcp_servers, SERVER: self._server(runbook)}
        agent = work.agent.but(mcp_servers=servers)
        return work.but(prompt=prompt, tools=tuple(tools), agent=agent)

    def _server(self, runbook: Runbook) -> McpServer:
        """`watchbill mcp`, which alone is told where the home is. It is part of the run."""
        config = self._instance.config.latest()
        # With -P, no module in the workspace can pass for one of Watchbill's.
        program = (sys.executable, "-P", "-m", "watchbill")
        serving = ("mcp", "--tools=runbooks", f"--workspace={runbook.workspace}")
        for_database = [name for name in os.environ if config.database and name.startswith("PG")]
        for_checks = ["XDG_CACHE_HOME", selection.CHOICE_VARIABLE, *toolchains.variables()]
        return McpServer(
            command="env",
            args=(f"WATCHBILL_HOME={self._instance.home.path}", *program, *serving),
            pass_env=(*config.runbooks.pass_env, *for_database, *for_checks),
        )

    def _only_reads(self, work: AgentWork, tool: str) -> bool:
        return fence.only_reads(work.agent, tool, self._instance.config.latest().runbooks.spared)

    def _stop_if_fenced(self, snapshot: Snapshot, tool: str) -> None:
        """Mark the run as cancelled, so that the gate behind this denies the call and audits it."""
        work = snapshot.definition.work
        assert isinstance(work, AgentWork)
        if is_life_cycle(tool) or self._only_reads(work, tool):
            return
        with self._instance.ledger.write() as tx:
            runbook = _runbook(tx, snapshot)
            if runbook.state is not State.EXECUTING:
                own = tasks.by_id(tx, [snapshot.run_id]).values()
                tasks.request_cancel(tx, own, _reason(runbook))

    def _has_completed(self, snapshot: Snapshot) -> bool:
        with self._instance.ledger.read() as tx:
            return _runbook(tx, snapshot).state is State.COMPLETED


def _runbook(tx: Tx, snapshot: Snapshot) -> Runbook:
    runbook = store.find(tx, fence.runbook_of(snapshot.definition) or "")
    assert runbook is not None
    return runbook


def _reason(runbook: Runbook) -> CancelReason:
    return CancelReason.RUNBOOK_ENDED if runbook.state in ENDED else CancelReason.RUNBOOK_PAUSED


def _last_turn(tx: Tx, automation_id: str) -> str:
    """The last words of the last agent, and what cut it short. A refused turn had no agent."""
    for run in history.ended(tx, briefing.RECENT_STEPS, automation_id=automation_id):
        if run.diagnostic and run.diagnostic.prompt_sent is not False:
            return f"{history.full(tx, run.run_id).output}\n\n{run.diagnostic.message}".strip()
    return ""
