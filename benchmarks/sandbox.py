"""Time what the sandbox adds to a command: `python benchmarks/sandbox.py`.

`true` is run in turn with the sandbox off and on, so that both meet the same load, in a repository
with a `.env` file. It exits 1 if a back end's median adds 20 ms or more.
"""

import asyncio
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from watchbill.base.failures import Failed
from watchbill.base.home import Home
from watchbill.config.sandbox import OFF, Allowed
from watchbill.sandbox.planning import plan
from watchbill.sandbox.selection import CHOICE_VARIABLE
from watchbill.sandbox.session import Sandbox

ROUNDS = 60
TARGET_MS = 20
BACKENDS = ["seatbelt"] if sys.platform == "darwin" else ["bubblewrap", "landlock"]
CHOICES = {"default": Allowed(), "listed hosts": Allowed(network=["example.com"])}


def cpu_seconds() -> float:
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


async def milliseconds(sandbox: Sandbox) -> tuple[float, float]:
    cpu, wall = cpu_seconds(), time.perf_counter()
    done = await sandbox.shell("true", run_id="benchmark", env={}, max_bytes=1000)
    assert (done.exit_code, done.stderr) == (0, "")
    return 1000 * (time.perf_counter() - wall), 1000 * (cpu_seconds() - cpu)


async def compare(label: str, choice: Allowed, workspace: Path, home: Home) -> float:
    async with (
        Sandbox(plan(OFF, workspace, home)) as off,
        Sandbox(plan(choice, workspace, home)) as on,
    ):
        rounds = [[*await milliseconds(off), *await milliseconds(on)] for _ in range(ROUNDS)]
    bare, bare_cpu, wall, cpu = map(statistics.median, zip(*rounds, strict=True))
    print(f"{label:<26}{bare:>8.1f}{wall:>8.1f}{wall - bare:>10.1f}{cpu - bare_cpu:>14.1f}")
    return wall - bare


def main() -> int:
    print(f"{'':<26}{'off ms':>8}{'on ms':>8}{'added ms':>10}{'added CPU ms':>14}")
    added = []
    with tempfile.TemporaryDirectory() as scratch:
        workspace, home = Path(scratch, "workspace"), Home(Path(scratch, "home"))
        subprocess.run(["git", "init", "--quiet", workspace], check=True)
        (workspace / ".env").write_text("NAME=value\n")
        for backend in BACKENDS:
            os.environ[CHOICE_VARIABLE] = backend
            for name, choice in CHOICES.items():
                try:
                    label = f"{backend}, {name}"
                    added.append(asyncio.run(compare(label, choice, workspace, home)))
                except Failed as error:
                    print(f"{backend}: {error}")
    return int(not added or max(added) >= TARGET_MS)


if __name__ == "__main__":
    sys.exit(main())
