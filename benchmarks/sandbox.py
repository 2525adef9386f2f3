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
from watchbill.base.secrets import Secrets
from watchbill.changes.confinement import reach_in
from watchbill.changes.project import Project
from watchbill.changes.worktrees import Worktree
from watchbill.config.sandbox import OFF, Allowed
from watchbill.sandbox.session import Sandbox
from watchbill.sandbox.supervising import Standby
from watchbill.sandbox.writes import WriteLog

THINKING_SECONDS = 0.1
OPTIONS = {"run_id": "benchmark", "env": {}, "max_bytes": 1000}


def sandbox(size):
    """`WATCHBILL_SANDBOX` chooses another back end."""
    with TemporaryDirectory() as scratch:
        workspace, home = Path(scratch, "workspace"), Home(Path(scratch, "home"))
        home.create()
        write(workspace, {"README": ""})
        git(workspace, "init")
        git(workspace, "add", ".")
        git(workspace, "commit", "-m", "First")
        worktree = Worktree.create(workspace, Path(scratch, "worktree"), "HEAD")
        (workspace / ".env").write_text("NAME=value\n")
        log = WriteLog.of(home, "run")
        project = Project(workspace, home, Allowed(), "run", Secrets({}, {}), log=log)
        places = [(project, worktree), (project, None), (replace(project, sandbox=OFF), worktree)]
        checks = [partial(_check, *place) for place in places]
        taken = {
            "A command": asyncio.run(_commands(places, size(30), head_start=False)),
            "An agent's command": asyncio.run(_commands(places, size(30), head_start=True)),
            "A check and its set-up": asyncio.run(_medians(checks, size(30))),
        }
    for what, (*costs, off) in taken.items():
        for where, cost in zip(("a worktree", "your own folder"), costs, strict=True):
            yield Row(f"{what} in {where}", cost, "{:.0f} ms", {"sandbox off": off})


async def _commands(places, rounds, *, head_start):
    """In a sandbox that is open. With a `head_start`, supervisors start while the model thinks."""

    async def command(sandbox, standby):
        done = await sandbox.shell_under(standby, "true")
        assert (done.exit_code, done.stderr) == (0, "")
        if head_start:
            standby.expect()

    async with AsyncExitStack() as held:
        trials = []
        for place in places:
            reach = await _reach(*place)
            sandbox = await held.enter_async_context(Sandbox(reach))
            standby = await held.enter_async_context(Standby(reach, **OPTIONS))
            trials.append(partial(command, sandbox, standby))
        return await _medians(trials, rounds)


async def _check(project, worktree):
    """Each check has a new reach and a new sandbox, and in a worktree a new repository."""
    done = await project.run("true", await _reach(project, worktree), worktree)
    assert (done.exit_code, done.output) == (0, "")


async def _reach(project, worktree):
    folder = worktree.root if worktree else project.checkout
    return project.noting(await reach_in(folder, worktree, project.sandbox, project.home))


async def _medians(trials, rounds):
    taken = [[await _milliseconds(each) for each in trials] for _ in range(rounds)]
    return [statistics.median(each) for each in zip(*taken, strict=True)]


async def _milliseconds(trial):
    await asyncio.sleep(THINKING_SECONDS)
    start = time.perf_counter()
    await trial()
    return 1000 * (time.perf_counter() - start)
