"""An agent's command `true`, with the sandbox on and off, in a repository with a `.env` file."""

import asyncio
import statistics
import time
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.trials import Row
from tests.support.repositories import git, write
from watchbill.base.home import Home
from watchbill.config.sandbox import OFF, Allowed
from watchbill.sandbox.planning import plan
from watchbill.sandbox.session import Sandbox
from watchbill.sandbox.writes import WriteLog


def sandbox(size):
    """`WATCHBILL_SANDBOX` chooses another back end."""
    with TemporaryDirectory() as scratch:
        workspace, home = Path(scratch, "workspace"), Home(Path(scratch, "home"))
        worktree = Path(scratch, "worktree")
        home.create()
        write(workspace, {"README": ""})
        git(workspace, "init")
        git(workspace, "add", ".")
        git(workspace, "commit", "-m", "First")
        git(workspace, "worktree", "add", worktree)
        (workspace / ".env").write_text("NAME=value\n")
        reaches = (
            plan(Allowed(), worktree, home, worktree=worktree),
            replace(plan(Allowed(), workspace, home), log=WriteLog.of(home, "run")),
            plan(OFF, workspace, home),
        )
        held, in_place, off = asyncio.run(_compare(reaches, size(100)))
    yield Row("A command in the sandbox, in a worktree", held, "{:.0f} ms", {"sandbox off": off})
    yield Row("The same, in your own folder", in_place, "{:.0f} ms", {"sandbox off": off})


async def _compare(reaches, rounds):
    async with AsyncExitStack() as held:
        sandboxes = [await held.enter_async_context(Sandbox(reach)) for reach in reaches]
        taken = [[await _milliseconds(each) for each in sandboxes] for _ in range(rounds)]
    return map(statistics.median, zip(*taken, strict=True))


async def _milliseconds(sandbox):
    start = time.perf_counter()
    done = await sandbox.shell("true", run_id="benchmark", env={}, max_bytes=1000)
    assert (done.exit_code, done.stderr) == (0, "")
    return 1000 * (time.perf_counter() - start)
