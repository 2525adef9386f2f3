"""Time the hook's allow path against `python -c pass`: `python benchmarks/hook.py`.

The installed `watchbill-hook` and the interpreter are started in turn, so that both meet the same
load. It exits 1 if the hook's median is more than 2.5 times the interpreter's.
"""

import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 200
TARGET = 2.5
BIN = Path(sys.executable).parent
DRAFT = Path(__file__).parents[1] / "examples/runbook/DRAFT.md"


def watchbill(workspace: Path, *arguments: str) -> dict:
    command = [BIN / "watchbill", *arguments, "--json"]
    return json.loads(subprocess.check_output(command, cwd=workspace, stderr=subprocess.DEVNULL))


def begin_runbook(workspace: Path) -> None:
    watchbill(workspace, "runbook", "new", "add-export")
    shutil.copy(DRAFT, workspace / ".runbook/runs/add-export")
    challenge = watchbill(workspace, "runbook", "prepare", "add-export")["challenge"]
    watchbill(workspace, "approve", challenge)
    watchbill(workspace, "runbook", "begin", "add-export")


def milliseconds(command: list, event: bytes) -> tuple[float, float]:
    """The wall and CPU time of one silent, successful run."""
    cpu, wall = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    done = subprocess.run(command, input=event, capture_output=True, check=True)
    wall = time.perf_counter() - wall
    assert not done.stdout + done.stderr
    return 1000 * wall, 1000 * (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu)


def compare(label: str, workspace: Path) -> float:
    event = {
        "session_id": "benchmark",
        "cwd": str(workspace),
        "hook_event_name": "PreToolUse",
        "tool_name": "Bash",
        "tool_input": {"command": "git diff src/app.py && pytest -q tests/test_app.py"},
    }
    commands = [[sys.executable, "-c", "pass"], [BIN / "watchbill-hook", "claude-code"]]
    data = json.dumps(event).encode()
    rounds = [
        [*milliseconds(commands[0], data), *milliseconds(commands[1], data)] for _ in range(ROUNDS)
    ]
    bare, bare_cpu, hook, hook_cpu = map(statistics.median, zip(*rounds, strict=True))
    print(f"{label:<22}{bare:>10.1f}{hook:>10.1f}{hook / bare:>8.2f}{hook_cpu / bare_cpu:>12.2f}")
    return hook / bare


def main() -> int:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["WATCHBILL_HOME"] = f"{scratch}/home"
        workspace = Path(scratch, "workspace")
        workspace.mkdir()
        print(f"{'':<22}{'python ms':>10}{'hook ms':>10}{'ratio':>8}{'CPU ratio':>12}")
        watchbill(workspace, "runbook", "list")
        ratios = [compare("no runbook", workspace)]
        begin_runbook(workspace)
        ratios.append(compare("an executing runbook", workspace))
    return int(max(ratios) > TARGET)


if __name__ == "__main__":
    sys.exit(main())
