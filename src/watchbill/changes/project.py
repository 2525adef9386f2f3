"""The owner's checkout, and the terms on which a job's commands run in copies of it."""

import asyncio
import os
import re
import shlex
import uuid
from collections.abc import AsyncIterator, Coroutine, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from platformdirs import user_cache_path

from watchbill.base import git
from watchbill.base.home import Home
from watchbill.base.lifetime import LIFETIME, Lifetime
from watchbill.base.locks import locked
from watchbill.base.processes import Completed, kill_supervised
from watchbill.base.secrets import Secrets
from watchbill.base.unattended import RUN_MARKER
from watchbill.changes.blocking import off_loop
from watchbill.changes.checks.verification import Outcome
from watchbill.changes.confinement import with_git
from watchbill.changes.trees import Tree
from watchbill.changes.worktrees import Worktree, delete_folder
from watchbill.config.sandbox import SandboxChoice
from watchbill.sandbox.reach import Reach
from watchbill.sandbox.session import Observer, Sandbox
from watchbill.sandbox.supervising import Standby
from watchbill.sandbox.writes import WriteLog

MAX_OUTPUT_BYTES = 16 * 1024

_SETS_PYTHON_PATH = re.compile(r"\bPYTHONPATH=(?=[^\s;])")


def cache_folder(*names: str) -> Path:
    """Outside the home, which the file tools refuse to enter."""
    top = user_cache_path("watchbill")
    top.mkdir(mode=0o700, parents=True, exist_ok=True)
    top.joinpath(*names).mkdir(mode=0o700, parents=True, exist_ok=True)
    return top.joinpath(*names).resolve()


@dataclass(frozen=True)
class Project:
    checkout: Path
    """The owner's workspace, which may lie below the top of its repository."""
    home: Home
    sandbox: SandboxChoice
    run_id: str
    secrets: Secrets
    env: Mapping[str, str] = field(default_factory=dict)
    setup: str | None = None
    commands_outside: Sequence[str] = ()
    observer: Observer | None = None
    in_place: bool = False
    """Whether the work is done in the workspace itself, whose copies then hold nothing above it."""
    seconds: float | None = None
    """How long each command may take, where no run's time limit bounds it."""
    log: WriteLog | None = None

    @cached_property
    def top(self) -> Path:
        """The folder of the owner's that the root of a copy stands for."""
        above = () if self.in_place else (self.checkout, *self.checkout.parents)
        return next(filter(git.is_top, above), self.checkout)

    @property
    def folder(self) -> str:
        """The workspace, from the top."""
        return "/".join(self.checkout.relative_to(self.top).parts)

    def note(self, code: str, text: str) -> None:
        if self.observer:
            self.observer.note(code, text)

    def noting(self, reach: Reach) -> Reach:
        """With the run's log, unless nothing of the owner's can be written."""
        return replace(reach, log=self.log) if reach.owners or not reach.confined else reach

    def relocated(self, command: str, root: Path | str) -> str:
        """The command, with `root` wherever it names the owner's checkout."""
        names = [re.escape(str(self.top))]
        if self.top.is_relative_to(Path.home()) and self.top != Path.home():
            below = re.escape(str(self.top.relative_to(Path.home())))
            names.append(rf"(~|\$HOME|\$\{{HOME\}})/{below}")
        place = str(root) if re.search(r"\s", str(self.top)) else shlex.quote(str(root))
        return re.sub(rf"(?<![\w./-])({'|'.join(names)})(?![\w.-])", lambda _: place, command)

    @asynccontextmanager
    async def copy(self, tree: Tree) -> AsyncIterator[Worktree]:
        """A bare worktree of that commit, which lasts as long as the block."""
        root = cache_folder("checks") / uuid.uuid4().hex[:12]
        copy = Worktree(tree.repository, root, root / self.folder, tree.commit)
        await off_loop(_remove_abandoned, root.parent)
        claim = root.with_suffix(".claim")
        with locked(claim):
            try:
                claim.write_bytes(os.fsencode(tree.repository))
                await off_loop(Worktree.create, tree.repository, root, tree.commit, download=False)
                yield copy
            finally:
                await off_loop(_remove, claim)

    async def run(self, command: str, reach: Reach, worktree: Worktree | None) -> Outcome:
        """One of the owner's commands, in a sandbox that nothing else has used."""
        if worktree:
            ours = f"{shlex.quote(str(worktree.for_python))}:"
            command = self.relocated(command, worktree.root)
            command = _SETS_PYTHON_PATH.sub(lambda found: found[0] + ours, command)
        async with Standby(
            reach,
            run_id=self.run_id,
            env={**self.env, "WATCHBILL_WORKSPACE": str(reach.workspace)},
            max_bytes=MAX_OUTPUT_BYTES,
            secrets=self.secrets,
            keep_end=True,  # A test run's verdict comes last.
        ) as standby:
            standby.expect()
            async with with_git(reach, worktree, self.run_id, keep_commits=False) as given:
                return await self._in_sandbox(command, given, standby)

    async def _in_sandbox(self, command: str, reach: Reach, standby: Standby) -> Outcome:
        async with Sandbox(self.noting(reach), self.observer) as sandbox:
            await sandbox.open()
            running = sandbox.shell_under(standby, f"exec 2>&1; {command}")
            done, timed_out = await self._in_time(running)
            output = done.stdout + done.stderr
            if done.exit_code:
                output += "".join(f"\n[{each.what}]" for each in sandbox.explain(output))
        return Outcome(
            exit_code=done.exit_code or int(timed_out), output=output, timed_out=timed_out
        )

    async def _in_time(self, command: Coroutine[None, None, Completed]) -> tuple[Completed, bool]:
        context = copy_context()
        if self.seconds:  # In case this process is frozen.
            context.run(LIFETIME.set, Lifetime(self.seconds + 5))
        running = asyncio.create_task(command, context=context)
        try:
            in_time, _ = await asyncio.wait([running], timeout=self.seconds)
            # It is killed and not cancelled, which would lose the output that says where it hung.
            while not running.done():
                kill_supervised(RUN_MARKER, self.run_id)
                await asyncio.wait([running], timeout=0.1)
        finally:
            running.cancel()
            await asyncio.wait([running])
        return running.result(), not in_time


def _remove_abandoned(copies: Path) -> None:
    """Those of a process that was killed. A claim is empty until it is locked."""
    for claim in copies.glob("*.claim"):
        with suppress(OSError):
            if claim.stat().st_size:
                with locked(claim, wait=False):
                    _remove(claim)


def _remove(claim: Path) -> None:
    root, repository = claim.with_suffix(""), Path(os.fsdecode(claim.read_bytes()))
    with suppress(OSError):
        for each in claim.parent.glob(f"{root.name}*"):
            if each != claim:
                delete_folder(each)
        if repository.is_absolute():
            with suppress(git.GitFailed):  # It was never made, or its repository is gone.
                git.run(repository, "worktree", "remove", "--force", "--force", str(root))
        claim.unlink()
