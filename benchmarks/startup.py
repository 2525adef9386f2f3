"""How long a command takes on a small home, beside a program that only has a command line.

It is a morning's home: an agent's change waits on a branch.
"""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.contestants.with_watchbill import jobs, opened
from benchmarks.trials import BIN, Row, medians, output_of, seconds
from tests.support.automations import provider
from tests.support.model_server import ModelServer, call, say
from tests.support.repositories import commit

BARE_TYPER = [sys.executable, "-c", "import typer; typer.run(lambda name='': None)", "--help"]


def startup(size):
    with TemporaryDirectory() as home, TemporaryDirectory() as workspace:
        run_id = _a_night(Path(home), Path(workspace))
        lines = (["list"], ["pending"], ["result", run_id])
        commands = {line[0]: [BIN / "watchbill", *line] for line in lines} | {"bare": BARE_TYPER}
        trials = {name: partial(seconds, output_of, each, home) for name, each in commands.items()}
        costs = medians(size(9), trials)
    bare = {"bare Typer's `--help`": costs.pop("bare")}
    for name, cost in costs.items():
        yield Row(f"`watchbill {name}`", cost, "{:.2f} s", bare)


def _a_night(home, workspace):
    commit(workspace, {"README": ""})
    job = {"id": "fix", "prompt": "Fix it.", "model": "lab:m", "tools": ["write_file"]}
    with ModelServer() as model, opened(home, repr, more=provider(model)) as watchbill:
        model.script(call(("write_file", {"path": "README", "content": "Fixed."})), say("Done."))
        watchbill.apply(*jobs(10, cron="0 8 * * *"))
        run = watchbill.run(job | {"workspace": str(workspace), "isolate": "worktree"})
        assert [each.run_id for each in watchbill.pending()] == [run.run_id]
    return run.run_id
