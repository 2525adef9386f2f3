"""An agent run: context, one turn of a fresh agent, and the owner's check of what it did."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from watchbill.agents.journal import Gate, Journal, NoLedger
from watchbill.agents.runners import Runners
from watchbill.agents.turn import Ceiling, Reply, Turn
from watchbill.automations.definitions.definition import AgentWork, Definition
from watchbill.automations.executors.executor import Snapshot
from watchbill.automations.executors.isolation import off_loop, worktree_for
from watchbill.automations.executors.model import ModelExecutor, fingerprint_of_key
from watchbill.automations.executors.prompts import Context, compose
from watchbill.automations.receipts import (
    Receipt,
    Result,
    SideEffects,
    Verification,
    not_begun,
)
from watchbill.automations.states import Mode, Trigger
from watchbill.base.cancel import CancelReason, CancelSignal
from watchbill.base.digests import digest_bytes
from watchbill.base.errors import BadInput
from watchbill.base.failures import Failed, Failure, FailureClass, Phase
from watchbill.base.processes import Completed, run_command
from watchbill.base.secrets import Secrets
from watchbill.changes.worktrees import Branch, Worktree

MAX_CONTEXT_BYTES = 256 * 1024
MAX_VERIFY_BYTES = 16 * 1024


class AgentExecutor(ModelExecutor):
    async def execute(self, snapshot: Snapshot, gate: Gate, cancel: CancelSignal) -> Receipt:
        try:
            secrets = self._secrets()
        except BadInput as error:
            details = ("unreadable-secrets", error.message, "Mend secrets.env in Watchbill's home.")
            return not_begun(Failed(FailureClass.CONFIGURATION, Phase.SETUP, *details).failure)
        run = AgentRun(snapshot, secrets, Journal(gate, secrets), cancel)
        await run.perform(self._runners)
        return run.receipt()


@dataclass
class AgentRun:
    """One attempt. Each stage adds what it learnt, so a failure loses nothing that came before."""

    snapshot: Snapshot
    secrets: Secrets
    journal: Journal
    cancel: CancelSignal
    code: str = "ok"
    failure: Failure | None = None
    context: Context | None = None
    reply: Reply = field(default_factory=Reply)
    worktree: Worktree | None = None
    branch: Branch | None = None
    verification: Verification | None = None

    @property
    def work(self) -> AgentWork:
        return _work(self.snapshot.definition)

    @property
    def in_production(self) -> bool:
        return self.snapshot.mode is Mode.PRODUCTION

    async def perform(self, runners: Runners) -> None:
        async with self._tidying_up():
            folder = await self._enter_workspace()
            await self._gather_context(folder)
            if self._has_nothing_to_say():
                return
            runner = runners.get(self.work.agent)
            self.reply = await runner.run(
                self._turn(folder), self.secrets, self.journal, self.cancel
            )
            self.failure = self.reply.failure
            if self.in_production and self.reply.prompt_sent:
                await self._keep_changes()
            if self.work.verify and self.in_production and not self.failure:
                await self._verify(self.work.verify, folder)

    async def rehearse(self) -> None:
        """Go only as far as knowing the prompt."""
        timeout = self.snapshot.definition.limits.timeout.total_seconds()
        asyncio.get_running_loop().call_later(timeout, self.cancel.set, CancelReason.DEADLINE)
        async with self._tidying_up():
            folder = await self._enter_workspace()
            await self._gather_context(folder)

    def prompt(self) -> str:
        previous = self.snapshot.previous
        asked = "\n\n".join([self.work.prompt, *(each.text for each in self.snapshot.additions)])
        remembered = previous.output if previous else None
        return compose(asked, self.context, remembered, self.snapshot.payload, self.snapshot.notes)

    def receipt(self) -> Receipt:
        reply = self.reply
        changed = any(call.allowed and call.changing for call in reply.tool_calls)
        result = Result(
            output=reply.text,
            data=reply.data,
            cut_off=reply.cut_off,
            branch=self.branch,
            verification=self.verification,
        )
        failure = self.failure
        if failure:
            failure = failure.model_copy(update={"message": self.secrets.redact(failure.message)})
        fingerprint = fingerprint_of_key(self.snapshot.definition, self.secrets)
        sent = self.snapshot.additions if reply.prompt_sent else ()
        return Receipt(
            failure=failure,
            code=self.code,
            began=reply.prompt_sent,
            prompt_sent=reply.prompt_sent,
            side_effects=SideEffects.POSSIBLE if changed else SideEffects.NONE,
            usage=reply.usage,
            result=Result.model_validate(self.secrets.redact(result.model_dump())),
            steps=self.journal.close(),
            context_digest=self._context_digest(),
            key_fingerprint=fingerprint,
            additions_sent=tuple(each.id for each in sent),
        )

    @asynccontextmanager
    async def _tidying_up(self) -> AsyncIterator[None]:
        """Make a failure in the block the run's, and leave no worktree behind."""
        try:
            yield
        except Failed as error:
            self.failure = self.failure or error.failure
        finally:
            if self.worktree:
                with suppress(Failed):
                    await off_loop(self.worktree.remove)

    async def _enter_workspace(self) -> Path:
        if not self.work.isolate:
            return Path(self.snapshot.definition.workspace)
        self.worktree = await off_loop(lambda: worktree_for(self.snapshot))
        return self.worktree.workspace

    async def _keep_changes(self) -> None:
        if self.worktree:
            # It is the only copy of the work, so it stays on disk if no branch can be made.
            worktree, self.worktree = self.worktree, None
            job = self.snapshot.definition.id
            message = f"{job}: run {self.snapshot.run_id}"
            self.branch = await off_loop(lambda: worktree.leave_branch(job, message))
            self.worktree = worktree

    async def _gather_context(self, folder: Path) -> None:
        """Run `context`, unless a model asked for this preview."""
        if not self.work.context or self.snapshot.trigger is Trigger.AGENT:
            return
        done = await self._command(self.work.context, folder, Phase.CONTEXT, MAX_CONTEXT_BYTES)
        if done.exit_code not in self.work.context_ok_exit:
            said = done.stderr.strip()[-500:]
            message = f"The context command exited with {done.exit_code}. {said}".strip()
            remedy = "Mend the command, or add its exit code to context_ok_exit."
            raise Failed(FailureClass.EXECUTION, Phase.CONTEXT, "context-failed", message, remedy)
        self.context = Context(done.stdout, done.truncated)

    def _has_nothing_to_say(self) -> bool:
        if self.context is None or self.snapshot.payload:
            return False
        previous = self.snapshot.previous
        # Two outputs that were cut at the limit may differ beyond it.
        comparable = self.work.only_on_change and self.in_production and not self.context.truncated
        if not self.context.text.strip():
            self.code = "context-empty"
        elif comparable and previous and previous.context_digest == self._context_digest():
            self.code = "context-unchanged"
        return self.code != "ok"

    def _context_digest(self) -> str | None:
        return digest_bytes(self.context.text.encode()) if self.context else None

    def _turn(self, folder: Path) -> Turn:
        work, limits = self.work, self.snapshot.definition.limits
        return Turn(
            run_id=self.snapshot.run_id,
            agent=work.agent,
            prompt=self.prompt(),
            workspace=folder,
            tools=work.tools if self.in_production else (),
            notes=self.snapshot.notes or {},
            fetch_hosts=work.fetch_hosts,
            pass_env=work.pass_env,
            max_tool_calls=limits.max_tool_calls,
            max_output_tokens=limits.max_output_tokens,
            max_total_tokens=limits.max_total_tokens,
            max_cost=limits.max_cost,
            ceiling=self.snapshot.ceiling or limits.ceiling or Ceiling(),
            output_schema=work.output_schema,
        )

    async def _verify(self, command: str, folder: Path) -> None:
        if self.worktree:
            await off_loop(self.worktree.drop_ignored)
        done = await self._command(command, folder, Phase.VERIFY, MAX_VERIFY_BYTES)
        self.verification = Verification(exit_code=done.exit_code, output=done.stdout + done.stderr)
        if done.exit_code:
            message = f"The verify command exited with {done.exit_code}."
            remedy = "Read its output with `watchbill result RUN`, and review what the agent did."
            raise Failed(FailureClass.EXECUTION, Phase.VERIFY, "verify-failed", message, remedy)

    async def _command(self, command: str, folder: Path, phase: Phase, max_bytes: int) -> Completed:
        previous = self.snapshot.previous
        last_success = f"{previous.started_at:%Y-%m-%dT%H:%M:%SZ}" if previous else ""
        environment = {
            **self.secrets.passed(self.work.pass_env),
            "WATCHBILL_LAST_SUCCESS_AT": last_success,
            "WATCHBILL_WORKSPACE": self.snapshot.definition.workspace,
        }
        running = run_command(
            command,
            cwd=folder,
            run_id=self.snapshot.run_id,
            env=environment,
            max_bytes=max_bytes,
            secrets=self.secrets,
            keep_end=phase is Phase.VERIFY,  # A test run's verdict comes last.
        )
        return await self.cancel.guard(running, phase)


async def rehearse(snapshot: Snapshot, secrets: Secrets) -> AgentRun:
    run = AgentRun(snapshot, secrets, Journal(NoLedger(), secrets), CancelSignal())
    await run.rehearse()
    return run


def _work(definition: Definition) -> AgentWork:
    assert isinstance(definition.work, AgentWork)
    return definition.work
