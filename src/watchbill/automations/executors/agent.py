"""An agent run: context, a fresh agent's turn, and the owner's check of what it did."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from watchbill.agents.journal import Gate, Journal, NoLedger
from watchbill.agents.runners import Runners
from watchbill.agents.tools.mcp_start_folder import kept_apart
from watchbill.agents.turn import Agent, Reply, Runner, Turn
from watchbill.automations.definitions.definition import AgentWork, Definition
from watchbill.automations.executors import context, dry_run, reports, retrying
from watchbill.automations.executors.executor import Snapshot
from watchbill.automations.executors.first_turn import first_turn
from watchbill.automations.executors.isolation import Site
from watchbill.automations.executors.model import ModelExecutor, fingerprint_of_key
from watchbill.automations.executors.prompts import Context, compose, shown_payload
from watchbill.automations.receipts import (
    CONTEXT_EMPTY,
    CONTEXT_UNCHANGED,
    REPEATED,
    DryChanges,
    Receipt,
    Result,
    SideEffects,
    not_begun,
)
from watchbill.automations.states import Mode, Trigger
from watchbill.base.cancel import CancelReason, CancelSignal
from watchbill.base.clock import Clock
from watchbill.base.credentials import scrub
from watchbill.base.digests import digest_bytes
from watchbill.base.errors import BadInput
from watchbill.base.failures import Failed, Failure, FailureClass, Phase
from watchbill.base.home import Home
from watchbill.base.secrets import Secrets
from watchbill.changes.blocking import off_loop
from watchbill.changes.checks.verification import Verification
from watchbill.changes.confinement import with_git
from watchbill.changes.keeping import Left, WorkFolder
from watchbill.changes.project import Project
from watchbill.changes.worktrees import Worktree
from watchbill.sandbox.planning import configured
from watchbill.sandbox.writes import WriteLog


class AgentExecutor(ModelExecutor):
    is_whole_job = True
    """False where a run is one step of longer work, which is diffed and undone as a whole."""

    async def execute(self, snapshot: Snapshot, gate: Gate, cancel: CancelSignal) -> Receipt:
        try:
            secrets = self._secrets()
        except BadInput as error:
            details = ("unreadable-secrets", error.message, "Fix secrets.env in Watchbill's home.")
            return not_begun(Failed(FailureClass.CONFIGURATION, Phase.SETUP, *details).failure)
        run = AgentRun(snapshot, secrets, Journal(gate, secrets), cancel, self.is_whole_job)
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
    is_whole_job: bool = True
    code: str = "ok"
    failure: Failure | None = None
    context: Context | None = None
    cautions: list[str] = field(default_factory=list)
    reply: Reply = field(default_factory=Reply)
    left: Left = field(default_factory=Left)
    would_change: DryChanges | None = None
    verification: Verification | None = None

    @property
    def work(self) -> AgentWork:
        return _work(self.snapshot.definition)

    @property
    def in_production(self) -> bool:
        return self.snapshot.mode is Mode.PRODUCTION

    @property
    def has_tools(self) -> bool:
        return self.snapshot.mode.has_tools

    @property
    def is_dry(self) -> bool:
        return self.snapshot.mode is Mode.DRY_RUN

    async def perform(self, runners: Runners, standing: Worktree | None = None) -> None:
        async with self._entered(runners.home, standing) as site:
            await self._prepare(site)
            await self._gather_context(site)
            if self._has_nothing_to_say():
                await self._try_the_check(site)
                return
            if left_out := shown_payload(self.snapshot).left_out:
                said = f"The event was long: the agent saw both ends, but not {left_out:,} bytes."
                self.cautions.append(said)
            runner = runners.get(self.work.agent)
            turn = await first_turn(self.snapshot, site, self.prompt())
            if self.has_tools:
                assert turn.reach is not None
                await site.note_start(turn.reach, needs_snapshot=self.is_whole_job)
            try:
                if command := self._check_to_run(site):
                    await self._work_until_verified(runner, turn, site, command)
                else:
                    self.reply = await self._converse(runner, turn, site)
                    self.failure = self.reply.failure
                if not self.reply.prompt_sent:
                    await off_loop(site.work_folder.nothing_was_done)
            finally:
                self.cautions += self.reply.cautions
                await self._keep_changes(site)

    async def rehearse(self, home: Home) -> None:
        """Go only as far as knowing the prompt."""
        timeout = self.snapshot.definition.limits.timeout.total_seconds()
        asyncio.get_running_loop().call_later(timeout, self.cancel.set, CancelReason.DEADLINE)
        async with self._entered(home) as site:
            await self._prepare(site)
            await self._gather_context(site)

    def prompt(self) -> str:
        return compose(self.work.prompt, self.context, self.snapshot, self.cancel.clock.now())

    def receipt(self) -> Receipt:
        reply = self.reply
        changed = not self.is_dry and any(call.may_have_changed for call in reply.tool_calls)
        output = self.secrets.redact(reports.whole(reply, self.snapshot))
        result = Result(
            output=output,
            cautions=tuple(self.cautions),
            data=reply.data,
            cut_off=reply.cut_off,
            **dict(self.left),
            would_change=self.would_change,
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
    async def _entered(self, home: Home, standing: Worktree | None = None) -> AsyncIterator[Site]:
        """Make a failure in the block the run's, and leave no worktree behind."""
        workspace = Path(self.snapshot.definition.workspace)
        project = Project(
            checkout=standing.checkout if standing else workspace,
            home=home,
            sandbox=self.work.sandbox or configured(home, workspace),
            run_id=self.snapshot.run_id,
            secrets=self.secrets,
            env=context.environment(self.snapshot, self.secrets),
            setup=self.work.setup,
            commands_outside=self.snapshot.definition.commands_outside,
            observer=self.journal,
            in_place=not (standing or self.work.isolate),
            log=None if self.is_dry else WriteLog.of(home, self.snapshot.run_id),
        )
        work_folder = WorkFolder(home, self.snapshot.run_id, self.snapshot.definition.id)
        site = Site(project, self.work, self.cancel, work_folder, standing, is_dry=self.is_dry)
        try:
            yield site
        except Failed as error:
            self.failure = self.failure or error.failure
        finally:
            await site.close()

    async def _prepare(self, site: Site) -> None:
        """A preview that a model asked for fetches nothing, and runs none of the job's commands."""
        snapshot = self.snapshot
        is_the_owners = snapshot.trigger is not Trigger.AGENT or self.in_production
        if self.work.isolate:
            attempt = f"-{snapshot.attempt}" if snapshot.attempt > 1 else ""
            name = snapshot.run_id[:12] + attempt
            await site.isolate(name, snapshot.earlier, fetch=is_the_owners)
            self.left = Left(base=site.base)
        elif self.is_dry and (self.work.changes_files or self.work.verify or self._runs_context):
            await site.move_to_copy()
        if self.has_tools or (is_the_owners and self._runs_context):
            await site.prepare(snapshot.earlier)

    @property
    def _runs_context(self) -> bool:
        return bool(self.work.context) and self.snapshot.inputs is None

    def _check_to_run(self, site: Site) -> str | None:
        is_held = self.is_dry and dry_run.commands_reach_outside(site.project.sandbox)
        if self.work.verify and is_held:
            self.cautions.append("The check was not run, since it could change something outside.")
            return None
        return self.work.verify if self.has_tools else None

    async def _try_the_check(self, site: Site) -> None:
        """A dry run should show a check that cannot pass here, before the night that needs it."""
        if self.is_dry and self._check_to_run(site):
            self.verification = await site.verify(await site.files())
            if self.verification.exit_code:
                self.cautions.append(
                    "The check fails on the files as they are, though `context` found nothing to"
                    " do. If it passes for you, it may need `setup` or a key of `[sandbox]`."
                )

    async def _converse(self, runner: Runner, turn: Turn, site: Site) -> Reply:
        owners = (
            site.project.checkout if site.worktree else Path(self.snapshot.definition.workspace)
        )
        if site.folder != owners and turn.agent.mcp_servers:
            turn = turn.but(agent=await off_loop(_with_servers_apart, turn, owners))
        assert turn.reach is not None
        needing_git = site.worktree if self.work.runs_commands else None
        async with with_git(turn.reach, needing_git, turn.run_id, keep_commits=True) as given:
            given = site.project.noting(given)
            return await runner.run(turn.but(reach=given), self.secrets, self.journal, self.cancel)

    async def _work_until_verified(
        self, runner: Runner, first: Turn, site: Site, command: str
    ) -> None:
        """`verification` is never that of other files than the ones which are kept."""
        left_over = await site.watch(self.snapshot.unproven)
        self.reply = await self._converse(runner, first, site)
        self.failure = self.reply.failure
        if self.failure:
            return
        files, tries = await site.files(), 1
        self.verification = check = await site.verify(files)
        while check.exit_code and retrying.may_try_again(first, self.reply, tries):
            self.journal.note("verify-failed", "The check failed, so the agent tries again.")
            self.verification = None
            turn = retrying.next_turn(first, self.reply, command, check, bool(site.worktree))
            self.reply = retrying.joined(self.reply, await self._converse(runner, turn, site))
            checked, files, tries = files, await site.files(), tries + 1
            if await off_loop(site.is_as_checked, checked, files):
                self.verification = check
                self.cancel.check(Phase.VERIFY)
                break
            self.failure = self.reply.failure
            if self.failure:
                return
            self.verification = check = await site.verify(files)
        self.failure = retrying.failure_of(check)
        if left_over and check.check_changed:
            self.cautions.append(left_over)
        self.verification = await site.compare(check, files)

    async def _keep_changes(self, site: Site) -> None:
        if self.is_dry:
            checks = self.verification.check_files if self.verification else ()
            self.would_change = await site.dry_changes(checks)
            return
        outcome = None
        if self.verification:
            outcome = f"The check: {self.verification.summary}."
        elif self.failure or self.work.verify:
            outcome = "The run ended early, so this may be unfinished."
        if site.is_claimed:
            account, outcome = self.secrets.redact([self.reply.text, outcome])
            self.left = await off_loop(site.work_folder.keep, scrub(account), outcome)

    async def _gather_context(self, site: Site) -> None:
        """Run `context`, unless its output is given or a model asked for this preview."""
        if (given := self.snapshot.inputs) and given.context is not None:
            self.context = Context(given.context, given.left_out)
        if given or not self.work.context or self.snapshot.trigger is Trigger.AGENT:
            return
        prepared = dict(site.reach.variables, PYTHONDONTWRITEBYTECODE="1") if site.reach else {}
        prepared.pop("HOME", None)  # It runs outside the sandbox, with the owner's logins.
        env = {**prepared, **site.project.env}
        running = context.run(
            self.work.context, self.snapshot, site.folder, self.secrets, env, site.project.home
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
        if self.context is None or self.snapshot.payload or self.snapshot.inputs:
            return False
        previous = self.snapshot.previous
        # Two outputs that were cut at the limit may differ beyond it.
        comparable = self.work.only_on_change and self.in_production and not self.context.left_out
        if not self.context.text.strip():
            self.code = CONTEXT_EMPTY
        elif comparable and previous and previous.context_digest == self._context_digest():
            self.code = CONTEXT_UNCHANGED
        return self.code != "ok"

    def _context_digest(self) -> str | None:
        return digest_bytes(self.context.text.encode()) if self.context else None


async def rehearse(snapshot: Snapshot, secrets: Secrets, home: Home, clock: Clock) -> AgentRun:
    run = AgentRun(snapshot, secrets, Journal(NoLedger(), secrets), CancelSignal(clock))
    await run.rehearse(home)
    return run


def _with_servers_apart(turn: Turn, owners: Path) -> Agent:
    servers = turn.agent.mcp_servers.items()
    apart = {name: kept_apart(server, owners, turn.workspace) for name, server in servers}
    return turn.agent.but(mcp_servers=apart)


def _work(definition: Definition) -> AgentWork:
    assert isinstance(definition.work, AgentWork)
    return definition.work
