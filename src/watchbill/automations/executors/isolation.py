"""Where an agent run works: in its workspace, or in a worktree that is prepared for it."""

import asyncio
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from watchbill.automations.definitions.definition import AgentWork
from watchbill.automations.executors import dry_run
from watchbill.automations.executors.executor import Earlier
from watchbill.automations.receipts import DryChanges
from watchbill.base import git
from watchbill.base.cancel import CancelSignal
from watchbill.base.errors import BadInput
from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.changes import bases, continuing, instructions, keeping
from watchbill.changes.bases import Base, FetchFailed
from watchbill.changes.blocking import off_loop
from watchbill.changes.checks import inherited
from watchbill.changes.checks.uncopied import Watch
from watchbill.changes.checks.verification import Verification
from watchbill.changes.checks.verifier import Verifier, patience
from watchbill.changes.confinement import reach_in
from watchbill.changes.keeping import WorkFolder
from watchbill.changes.landing.remotes import Remote
from watchbill.changes.preparing import stages
from watchbill.changes.project import Project, cache_folder
from watchbill.changes.snapshots import Snapshots
from watchbill.changes.throwaway import Throwaway
from watchbill.changes.trees import Tree
from watchbill.changes.work import Unproven
from watchbill.changes.worktrees import Worktree
from watchbill.config import load_config
from watchbill.config.automations import Land
from watchbill.config.sandbox import OFF
from watchbill.sandbox import selection
from watchbill.sandbox.reach import Reach

_LOOK_AGAIN_SECONDS = 0.2


@dataclass
class Site:
    """Its operations raise `Failed`."""

    project: Project
    work: AgentWork
    cancel: CancelSignal
    work_folder: WorkFolder
    worktree: Worktree | None = None
    base: Base | None = None
    """None unless the worktree was made for this run."""
    reach: Reach | None = None
    is_dry: bool = False
    """Whether the work is thrown away."""
    _copy: Throwaway | None = field(default=None, init=False)
    _snapshots: Snapshots | None = field(default=None, init=False)
    _start: Tree | None = field(default=None, init=False)
    is_claimed: bool = field(default=False, init=False)
    _check_seconds: float = field(default=0, init=False)
    _watch: Watch | None = field(default=None, init=False)

    @property
    def folder(self) -> Path:
        return self.worktree.workspace if self.worktree else self.project.checkout

    async def isolate(self, name: str, earlier: Earlier | None, *, fetch: bool) -> None:
        checkout = self.project.checkout
        if earlier and earlier.commit:
            await off_loop(continuing.require_here, checkout, earlier.commit, earlier.run_id)
        self.base = earlier.base if earlier and earlier.base else await self._find_base(fetch)
        root = await off_loop(cache_folder, "worktrees") / name
        await self._claim()
        await off_loop(self.work_folder.expect_worktree, checkout, root, self.base)
        self.worktree = await off_loop(Worktree.create, checkout, root, self.base.commit)
        if earlier and earlier.commit:
            await off_loop(continuing.take_files, self.worktree, earlier.commit)

    async def _find_base(self, fetch: bool) -> Base:
        checkout, fetching = self.project.checkout, self._fetch if fetch else None
        try:
            base = await off_loop(bases.resolve, checkout, self.work.base, fetching)
        except Failed as failed:
            if isinstance(error := failed.__cause__, FetchFailed) and error.is_passing:
                details = (FailureClass.INFRASTRUCTURE, Phase.SETUP, error.code, error.message)
                raise Failed(*details, error.remedy, retryable=True, retry_after=0) from error
            raise
        if self.work.land in (None, Land.MERGE):
            return await off_loop(bases.with_approved_work, checkout, base)
        return base

    def _fetch(self, remote: str, branch: str) -> None:
        project, hosts = self.project, {}
        with suppress(BadInput):  # A job that is applied runs on while config.toml is broken.
            hosts = dict(load_config(project.home).code_hosts)
        Remote(project.checkout, remote, hosts, project.secrets).fetch(branch)

    async def move_to_copy(self) -> None:
        """From here on, a copy of the workspace stands for it."""
        project, sandbox = self.project, self.project.sandbox
        self._copy = copy = await off_loop(Throwaway, self.folder, project.home, project.run_id)
        await off_loop(copy.make)
        if sandbox != OFF:
            sandbox = sandbox.but(read=(*sandbox.read, *map(str, copy.borrowed)))
        env = {**project.env, "WATCHBILL_WORKSPACE": str(copy.workspace)}
        self.project = replace(project, checkout=copy.workspace, sandbox=sandbox, env=env)

    async def prepare(self, earlier: Earlier | None) -> None:
        """Give a worktree its submodules, its dependencies and what `setup` makes."""
        if self.worktree:
            self._start = Tree(self.worktree.checkout, self.worktree.base)
            preparing = stages.for_agent(self.project, self.worktree, self._start)
            self.reach = await self.cancel.guard(preparing, Phase.SETUP)
            if earlier and earlier.kept:
                await off_loop(continuing.take_kept, self.worktree, Path(earlier.kept))

    async def confine(self) -> Reach:
        """What the agent may reach. The sandbox is proven first, if it will be needed."""
        project = self.project
        if not self.work.needs_sandbox:
            return Reach(self.folder)
        if project.sandbox == OFF:
            project.note("sandbox-off", "The sandbox is off: this run has all your rights.")
        elif self.work.runs_commands:
            await self.cancel.guard(selection.proven(in_place=not self.worktree), Phase.SETUP)
        if self.reach is None:
            where = (self.folder, self.worktree, project.sandbox, project.home)
            planning = reach_in(*where, project.commands_outside)
            self.reach = await self.cancel.guard(planning, Phase.SETUP)
        return self.reach

    async def instructions(self) -> str:
        checkout = self.project.checkout
        if not git.is_inside(checkout):
            return ""
        commit = self.worktree.base if self.worktree else "HEAD"
        with suppress(Failed):  # Work in place needs no git, nor a repository that git accepts.
            return await off_loop(instructions.of_repository, checkout, commit)
        return ""

    async def note_start(self, reach: Reach, *, needs_snapshot: bool) -> None:
        """From here on, what changes is the agent's work. In place, a snapshot is its base."""
        project = self.project
        if self.is_dry:
            if self._copy:
                self._snapshots = replace(self._copy.snapshots, is_hidden=reach.hides)
                self._start = await off_loop(self._snapshots.take)
            return
        if self.base:
            await off_loop(self.work_folder.worktree_is_ready)
        if self.worktree or not (needs_snapshot and self.work.changes_files):
            return
        await self._claim()
        snapshots = keeping.snapshots_of(project.home, project.run_id, self.folder, reach.hides)
        try:
            self._start = await off_loop(snapshots.take)
        except Failed as failed:
            if self.work.verify:  # No check file would be protected.
                raise
            project.note("no-snapshot", f"{failed.failure.message} The run cannot be undone.")
        else:
            self._snapshots = snapshots
            await off_loop(self.work_folder.snapshot_is_taken, snapshots, self._start)

    async def watch(self, earlier: Sequence[Unproven]) -> str | None:
        """Get ready to check work in place. Returns a caution if those runs changed the check."""
        if not (self._start and self._snapshots):
            return None
        self._watch = await off_loop(Watch.begin, self._snapshots)
        runs = () if self.is_dry else earlier
        self._start, caution = await off_loop(inherited.find, self._verifier, self._start, runs)
        return caution

    async def files(self) -> Tree | None:
        """The work so far. None if it is in place, and too large to be copied."""
        if self.worktree:
            return Tree(self.worktree.checkout, await off_loop(self.worktree.commit_so_far))
        if self._start and self._snapshots:
            return await off_loop(self._snapshots.take)
        return None

    async def dry_changes(self, checks: Collection[str]) -> DryChanges | None:
        if not (self._start and (files := await self.files())):
            return None
        return await off_loop(dry_run.changes, self._start, files, checks)

    async def verify(self, files: Tree | None) -> Verification:
        started = time.monotonic()
        if self._start and files:
            found = await self.cancel.guard(self._verifier.verify(self._start, files), Phase.VERIFY)
        else:
            done = await self.cancel.guard(self._verifier.in_place(), Phase.VERIFY)
            found = Verification(**dict(done))
        self._check_seconds = time.monotonic() - started
        return found

    def is_as_checked(self, checked: Tree | None, files: Tree | None) -> bool:
        """It blocks."""
        is_same = checked is not None and files is not None and checked.id == files.id
        return is_same and (self._watch is None or self._watch.is_as_checked())

    async def compare(self, found: Verification, files: Tree | None) -> Verification:
        if not (self._start and files):
            return found
        seconds = patience(self._check_seconds, self.cancel.seconds_left())
        comparing = self._verifier.compare(found, self._start, files, seconds)
        return await self.cancel.guard(comparing, Phase.VERIFY)

    async def close(self) -> None:
        if self._copy:
            with suppress(Failed):
                await off_loop(self._copy.discard)
        if self.is_claimed:
            with suppress(Failed):
                await off_loop(self.work_folder.close)

    async def _claim(self) -> None:
        self.is_claimed = True
        if self.work_folder.is_held():
            self.project.note("earlier-attempt", "Waiting for an earlier attempt to stop.")
        while self.work_folder.is_held():
            await self.cancel.guard(asyncio.sleep(_LOOK_AGAIN_SECONDS), Phase.SETUP)
        if branch := (await off_loop(self.work_folder.claim)).branch:
            self.project.note("earlier-work", f"An earlier attempt's work is on {branch.name}.")

    @property
    def _verifier(self) -> Verifier:
        assert self.work.verify is not None
        protect = self.work.protect or ()
        return Verifier(self.project, self.work.verify, protect, self._snapshots, self._watch)
