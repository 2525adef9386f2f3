"""The reach of work in a workspace or a worktree, for as long as that work lasts."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from watchbill.base.errors import Refused
from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.base.home import Home
from watchbill.changes.private_git import PrivateGit
from watchbill.changes.worktrees import Worktree
from watchbill.config.sandbox import SandboxChoice
from watchbill.sandbox.planning import plan
from watchbill.sandbox.reach import Reach
from watchbill.sandbox.session import Sandbox


async def reach_in(
    folder: Path,
    worktree: Worktree | None,
    choice: SandboxChoice,
    home: Home,
    commands_outside: Sequence[str] = (),
) -> Reach:
    root = worktree.root.resolve() if worktree else None
    return await asyncio.to_thread(
        plan, choice, folder, home, worktree=root, commands_outside=commands_outside
    )


@asynccontextmanager
async def with_git(
    reach: Reach, worktree: Worktree | None, run_id: str, *, keep_commits: bool
) -> AsyncIterator[Reach]:
    """`reach`, and in a worktree a private repository. A loan that was already made goes on."""
    if worktree is None or not reach.confined:
        yield reach
        return
    private = PrivateGit(worktree.root.resolve())
    is_ours = keep_commits or not private.is_lent
    try:
        reach = reach.adding(*await asyncio.to_thread(worktree.lend_git))
    except (Refused, OSError) as error:
        message = f"The worktree could not be given a repository of its own: {error}"
        remedy = "Check the repository, and the free space on the disk."
        raise Failed(
            FailureClass.INFRASTRUCTURE, Phase.SETUP, "git-failed", message, remedy
        ) from error
    try:
        yield reach
    finally:
        head = None
        if keep_commits and private.has_commits():
            async with Sandbox(replace(reach, network=())) as sandbox:
                head = await private.pack_commits(sandbox, run_id)
        if is_ours:
            await asyncio.to_thread(worktree.take_back_git, head)
