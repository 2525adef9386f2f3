"""How long the command takes to start, beside what its libraries alone would take."""

import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.scheduler.contestants.with_watchbill import jobs, opened
from benchmarks.scheduler.trials import judge, medians, report

WATCHBILL = Path(sys.executable).with_name("watchbill")
BARE_TYPER = "import typer; typer.run(lambda name='': None)"
LIBRARIES = (
    "import typer, rich.console, rich.table, sqlalchemy, sqlalchemy.dialects.sqlite,"
    " cronsim, platformdirs; from pydantic import BaseModel; type('M', (BaseModel,), {})"
)


def startup(size):
    with TemporaryDirectory() as home:
        with opened(Path(home), repr) as watchbill:
            watchbill.apply(*jobs(10, cron="0 8 * * *"))
        commands = {
            "watchbill --help": [WATCHBILL, "--help"],
            "a bare Typer program": [sys.executable, "-c", BARE_TYPER, "--help"],
            "watchbill list": [WATCHBILL, "list"],
            "importing its libraries": [sys.executable, "-c", LIBRARIES],
        }
        trials = {name: partial(_timed, command, home) for name, command in commands.items()}
        costs = medians(size(21), trials)
    report("Starting", costs, "ms")
    help_, bare, list_, libraries = costs.values()
    judge("--help to bare Typer", help_ / bare, at_most=1.5)
    judge("list to its libraries", list_ / libraries, at_most=1.5)


def _timed(command, home):
    start = time.perf_counter()
    environment = os.environ | {"WATCHBILL_HOME": home}
    subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
    return 1000 * (time.perf_counter() - start)
