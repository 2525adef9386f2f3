"""Where a run's worktree lies, and how an executor waits for git."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from platformdirs import user_cache_path

from watchbill.automations.executors.executor import Snapshot
from watchbill.base.errors import Refused
from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.base.git import GitFailed
from watchbill.changes.worktrees import Worktree, last_commit

T = TypeVar("T")


def worktree_for(snapshot: Snapshot) -> Worktree:
    checkout, name = Path(snapshot.definition.workspace), snapshot.run_id[:12]
    base = last_commit(checkout, "Commit the workspace to git, or remove isolate.")
    # Outside the home, which the file tools refuse to enter.
    parent = user_cache_path("watchbill") / "worktrees"
    parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    root = parent.resolve() / (name if snapshot.attempt == 1 else f"{name}-{snapshot.attempt}")
    return Worktree.create(checkout, root, base)


async def off_loop(operation: Callable[[], T]) -> T:
    """Raises `Failed`, as a run's other stages do."""
    try:
        return await asyncio.to_thread(operation)
    except Refused as error:
        details = (error.code, error.message, error.remedy)
        if isinstance(error, GitFailed):
            raise Failed(FailureClass.INFRASTRUCTURE, Phase.WORK, *details) from error
        raise Failed(FailureClass.CONFIGURATION, Phase.SETUP, *details) from error
