"""An agent's command `true`, with the sandbox on and off, in a repository with a `.env` file."""

import asyncio
import statistics
import subprocess
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.trials import Row
from watchbill.base.home import Home
from watchbill.config.sandbox import OFF, Allowed
from watchbill.sandbox.planning import plan
from watchbill.sandbox.session import Sandbox
from watchbill.sandbox.writes import WriteLog


def sandbox(size):
    """`WATCHBILL_SANDBOX` chooses another back end."""
    with TemporaryDirectory() as scratch:
        workspace, home = Path(scratch, "workspace"), Home(Path(scratch, "home"))
        home.create()
        subprocess.run(["git", "init", "--quiet", workspace], check=True)
        (workspace / ".env").write_text("NAME=value\n")
        on, off = asyncio.run(_compare(workspace, home, size(40)))
    yield Row("A command in the sandbox", on, "{:.0f} ms", {"sandbox off": off})


async def _compare(workspace, home, rounds):
    async with (
        Sandbox(replace(plan(Allowed(), workspace, home), log=WriteLog.of(home, "run"))) as on,
        Sandbox(plan(OFF, workspace, home)) as off,
    ):
        taken = [(await _milliseconds(on), await _milliseconds(off)) for _ in range(rounds)]
    return map(statistics.median, zip(*taken, strict=True))


async def _milliseconds(sandbox):
    start = time.perf_counter()
    done = await sandbox.shell("true", run_id="benchmark", env={}, max_bytes=1000)
    assert (done.exit_code, done.stderr) == (0, "")
    return 1000 * (time.perf_counter() - start)
