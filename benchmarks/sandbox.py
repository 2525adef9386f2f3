"""The command `true`, with the sandbox on and off, in a repository with a `.env` file."""

import asyncio
import statistics
import time
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.trials import Row
from tests.support.repositories import git, write
from watchbill.base.home import Home
from watchbill.config.sandbox import OFF, Allowed
from watchbill.sandbox.planning import plan
from watchbill.sandbox.session import Sandbox
from watchbill.sandbox.writes import WriteLog

THINKING_SECONDS = 0.1
OPTIONS = {"run_id": "benchmark", "env": {}, "max_bytes": 1000}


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
        held = plan(Allowed(), worktree, home, worktree=worktree)
        in_place = replace(plan(Allowed(), workspace, home), log=WriteLog.of(home, "run"))
        reaches = [held, in_place, plan(OFF, workspace, home)]
        commands = asyncio.run(_commands(reaches, size(40)))
        checks = asyncio.run(_medians([partial(_check, each) for each in reaches], size(40)))
    for what, (*costs, off) in {"An agent's command": commands, "A check": checks}.items():
        for where, cost in zip(("a worktree", "your own folder"), costs, strict=True):
            yield Row(f"{what} in {where}", cost, "{:.0f} ms", {"sandbox off": off})


async def _commands(reaches, rounds):
    """An agent's commands share one sandbox."""
    async with AsyncExitStack() as held:
        sandboxes = [await held.enter_async_context(Sandbox(each)) for each in reaches]
        for each in sandboxes:
            await each.expect(**OPTIONS)
        return await _medians([partial(_command, each) for each in sandboxes], rounds)


async def _check(reach):
    """Each check has a new one."""
    async with Sandbox(reach) as sandbox:
        await _command(sandbox)


async def _command(sandbox):
    done = await sandbox.shell("true", **OPTIONS)
    assert (done.exit_code, done.stderr) == (0, "")


async def _medians(trials, rounds):
    taken = [[await _milliseconds(each) for each in trials] for _ in range(rounds)]
    return [statistics.median(each) for each in zip(*taken, strict=True)]


async def _milliseconds(trial):
    await asyncio.sleep(THINKING_SECONDS)
    start = time.perf_counter()
    await trial()
    return 1000 * (time.perf_counter() - start)
