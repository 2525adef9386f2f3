"""The installed hook as it allows a host's call under a runbook, beside `python -c pass`."""

import json
import shutil
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.trials import BIN, Row, medians, output_of, seconds

DRAFT = Path(__file__).parents[1] / "examples/runbook/DRAFT.md"


def hook(size):
    with TemporaryDirectory() as scratch:
        home, workspace = Path(scratch, "home"), Path(scratch, "workspace")
        _begin_runbook(home, workspace)
        event = {
            "session_id": "benchmark",
            "cwd": str(workspace),
            "hook_event_name": "PreToolUse",
            "tool_name": "Bash",
            "tool_input": {"command": "git diff src/app.py && pytest -q tests/test_app.py"},
        }

        def in_silence(*command):
            assert not output_of(command, home, input=json.dumps(event).encode())

        trials = {
            "ours": partial(seconds, in_silence, BIN / "watchbill-hook", "claude-code"),
            "bare": partial(seconds, in_silence, sys.executable, "-c", "pass"),
        }
        ours, bare = (1000 * each for each in medians(size(100), trials).values())
    yield Row("A host's hook allows a call", ours, "{:.0f} ms", {"`python -c pass`": bare})


def _begin_runbook(home, workspace):
    def watchbill(*arguments):
        return json.loads(output_of([BIN / "watchbill", *arguments, "--json"], home, cwd=workspace))

    (workspace / "tests").mkdir(parents=True)
    (workspace / "tests/test_app.py").touch()
    watchbill("runbook", "new", "add-export")
    shutil.copy(DRAFT, workspace / ".runbook/runs/add-export")
    watchbill("approve", watchbill("runbook", "prepare", "add-export")["challenge"])
    watchbill("runbook", "begin", "add-export")
