"""An agent run: context, one turn of a fresh agent, and the owner's check of what it did."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from watchbill.agents.journal import Gate, Journal, NoLedger
from watchbill.agents.runners import Runners
from watchbill.agents.turn import Reply, Turn
from watchbill.automations.definitions.definition import AgentWork, Definition
from watchbill.automations.executors import context, reports
from watchbill.automations.executors.executor import Snapshot
from watchbill.automations.executors.isolation import off_loop, worktree_for
from watchbill.automations.executors.model import ModelExecutor, fingerprint_of_key
from watchbill.automations.executors.prompts import Context, compose
from watchbill.automations.receipts import (
    REPEATED,
    Receipt,
    Result,
    SideEffects,
    Verification,
    not_begun,
)
from watchbill.automations.states import Mode, Trigger
from watchbill.base.cancel import CancelReason, CancelSignal
from watchbill.base.clock import Clock
from watchbill.base.digests import digest_bytes
from watchbill.base.errors import BadInput
from watchbill.base.failures import Failed, Failure, FailureClass, Phase
from watchbill.base.home import Home
from watchbill.base.processes import run_command
from watchbill.base.secrets import Secrets
from watchbill.changes.confinement import reach_in, with_git
from watchbill.changes.worktrees import Branch, Worktree
from watchbill.config.sandbox import OFF
from watchbill.sandbox import selection
from watchbill.sandbox.planning import configured
from watchbill.sandbox.reach import Reach
from watchbill.sandbox.session import Sandbox

MAX_VERIFY_BYTES = 16 * 1024
STRAY_CALLS = 3
"""How often a model with no tools is told so before its run fails."""


class AgentExecutor(ModelExecutor):
    async def execute(self, snapshot: Snapshot, gate: Gate, cancel: CancelSignal) -> Receipt:
        try:
            secrets = self._secrets()
        except BadInput as error:
            details = ("unreadable-secrets", error.message, "Mend secrets.env in Watchbill's home.")
            return not_begun(Failed(FailureClass.CONFIGURATION, Phase.SETUP, *details).failure)
        run = AgentRun(snapshot, secrets, Journal(gate, secrets), cancel)
        await run.perform(self._runners, await self._standing_worktree(snapshot))
        return run.receipt()

    async def _standing_worktree(self, snapshot: Snapshot) -> Worktree | None:
        """The worktree that the workspace is in, if one was made for more than this run."""
        return None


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
    cautions: list[str] = field(default_factory=list)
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

    async def perform(self, runners: Runners, standing: Worktree | None = None) -> None:
        async with self._tidying_up():
            folder = await self._enter_workspace()
            await self._gather_context(folder)
            if self._has_nothing_to_say():
                return
            runner = runners.get(self.work.agent)
            worktree, run_id = self.worktree or standing, self.snapshot.run_id
            reach = await self._reach(folder, worktree, runners.home)
            needing_git = worktree if self.work.runs_commands else None
            async with with_git(reach, needing_git, run_id, keep_commits=True) as given:
                turn = self._turn(folder, given)
                self.reply = await runner.run(turn, self.secrets, self.journal, self.cancel)
            self.failure = self.reply.failure
            self.cautions += self.reply.cautions
            if self.in_production and self.reply.prompt_sent:
                await self._keep_changes()
            if self.work.verify and self.in_production and not self.failure:
                await self._verify(self.work.verify, reach)

    async def rehearse(self) -> None:
        """Go only as far as knowing the prompt."""
        timeout = self.snapshot.definition.limits.timeout.total_seconds()
        asyncio.get_running_loop().call_later(timeout, self.cancel.set, CancelReason.DEADLINE)
        async with self._tidying_up():
            folder = await self._enter_workspace()
            await self._gather_context(folder)

    def prompt(self) -> str:
        return compose(self.work.prompt, self.context, self.snapshot, self.cancel.clock.now())

    def receipt(self) -> Receipt:
        reply = self.reply
        changed = any(call.allowed and call.changing for call in reply.tool_calls)
        output = self.secrets.redact(reports.whole(reply, self.snapshot.definition))
        result = Result(
            output=output,
            cautions=tuple(self.cautions),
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
            code=REPEATED if reports.is_repeat(output, self.snapshot) else self.code,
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
        running = run_command(
            context.for_shell(self.work.context),
            cwd=folder,
            run_id=self.snapshot.run_id,
            env=self._environment(),
            max_bytes=context.KEPT_BYTES,
            keep_end=True,
            keep_start=context.KEPT_BYTES // 4,  # A log's newest lines matter most.
            secrets=self.secrets,
        )
        done = await self.cancel.guard(running, Phase.CONTEXT)
        context.check(self.work.context, done, self.work.context_ok_exit)
        self.context = Context(done.stdout, done.left_out)
        if done.left_out:
            said = (
                f"The context command printed too much, and was cut: the agent saw both ends, but"
                f" not the {done.left_out:,} bytes between."
            )
            self.journal.note("context-cut", said)
            self.cautions.append(said)

    def _has_nothing_to_say(self) -> bool:
        if self.context is None or self.snapshot.payload:
            return False
        previous = self.snapshot.previous
        # Two outputs that were cut at the limit may differ beyond it.
        comparable = self.work.only_on_change and self.in_production and not self.context.left_out
        if not self.context.text.strip():
            self.code = "context-empty"
        elif comparable and previous and previous.context_digest == self._context_digest():
            self.code = "context-unchanged"
        return self.code != "ok"

    def _context_digest(self) -> str | None:
        return digest_bytes(self.context.text.encode()) if self.context else None

    async def _reach(self, folder: Path, worktree: Worktree | None, home: Home) -> Reach:
        work = self.work
        if not work.needs_sandbox:
            return Reach(folder)
        choice = work.sandbox or configured(home, Path(self.snapshot.definition.workspace))
        if choice == OFF:
            self.journal.note("sandbox-off", "The sandbox is off: this run has all your rights.")
        elif work.runs_commands:
            await self.cancel.guard(selection.proven(), Phase.SETUP)
        planning = reach_in(folder, worktree, choice, home, work.commands_outside)
        return await self.cancel.guard(planning, Phase.SETUP)

    def _turn(self, folder: Path, reach: Reach) -> Turn:
        work, limits = self.work, self.snapshot.definition.limits
        is_one_request = self.snapshot.mode is Mode.DIRECT
        return Turn(
            run_id=self.snapshot.run_id,
            agent=work.agent,
            prompt=self.prompt(),
            workspace=folder,
            reach=reach,
            tools=work.tools if self.in_production else (),
            notes=self.snapshot.notes or {},
            fetch_hosts=work.fetch_hosts,
            pass_env=work.pass_env,
            max_tool_calls=limits.max_tool_calls if work.tools or is_one_request else STRAY_CALLS,
            max_output_tokens=limits.max_output_tokens,
            max_total_tokens=limits.max_total_tokens,
            max_cost=limits.max_cost,
            ceiling=self.snapshot.ceiling_in_force,
            output_schema=work.output_schema,
        )

    async def _verify(self, command: str, reach: Reach) -> None:
        if self.worktree:
            await off_loop(self.worktree.drop_ignored)
        run_id = self.snapshot.run_id
        async with (
            with_git(reach, self.worktree, run_id, keep_commits=False) as given,
            Sandbox(given, self.journal) as sandbox,
        ):
            running = sandbox.shell(
                command,
                run_id=run_id,
                env=self._environment(),
                max_bytes=MAX_VERIFY_BYTES,
                secrets=self.secrets,
                keep_end=True,  # A test run's verdict comes last.
            )
            done = await self.cancel.guard(running, Phase.VERIFY)
            if done.exit_code:
                sandbox.explain(f"{done.stdout}\n{done.stderr}")
        self.verification = Verification(exit_code=done.exit_code, output=done.stdout + done.stderr)
        if done.exit_code:
            message = f"The verify command exited with {done.exit_code}."
            remedy = "Read its output with `watchbill result RUN`, and review what the agent did."
            raise Failed(FailureClass.EXECUTION, Phase.VERIFY, "verify-failed", message, remedy)

    def _environment(self) -> dict[str, str]:
        previous = self.snapshot.previous
        last_success = f"{previous.started_at:%Y-%m-%dT%H:%M:%SZ}" if previous else ""
        return {
            **self.secrets.passed(self.work.pass_env),
            "WATCHBILL_LAST_SUCCESS_AT": last_success,
            "WATCHBILL_WORKSPACE": self.snapshot.definition.workspace,
        }


async def rehearse(snapshot: Snapshot, secrets: Secrets, clock: Clock) -> AgentRun:
    run = AgentRun(snapshot, secrets, Journal(NoLedger(), secrets), CancelSignal(clock))
    await run.rehearse()
    return run


def _work(definition: Definition) -> AgentWork:
    assert isinstance(definition.work, AgentWork)
    return definition.work
