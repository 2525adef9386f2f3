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
        trials = {
            "An agent's command in the sandbox, in a worktree": (held, True),
            "An agent's command in your own folder": (in_place, True),
            "A check in the sandbox, in a worktree": (held, False),
            "A check in your own folder": (in_place, False),
            "off": (plan(OFF, workspace, home), True),
        }
        costs = dict(zip(trials, asyncio.run(_compare(trials.values(), size(40))), strict=True))
    off = {"sandbox off": costs.pop("off")}
    for measure, cost in costs.items():
        yield Row(measure, cost, "{:.0f} ms", off)


async def _compare(trials, rounds):
    async with AsyncExitStack() as held:
        sandboxes = []
        for reach, is_an_agents in trials:
            sandboxes.append(await held.enter_async_context(Sandbox(reach)))
            if is_an_agents:
                await sandboxes[-1].expect(**OPTIONS)
        taken = [[await _milliseconds(each) for each in sandboxes] for _ in range(rounds)]
    return map(statistics.median, zip(*taken, strict=True))


async def _milliseconds(sandbox):
    await asyncio.sleep(THINKING_SECONDS)
    start = time.perf_counter()
    done = await sandbox.shell("true", **OPTIONS)
    assert (done.exit_code, done.stderr) == (0, "")
    return 1000 * (time.perf_counter() - start)
