"""How long a command takes on a small home, beside a program that only has a command line."""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.contestants.with_watchbill import jobs, opened
from benchmarks.trials import BIN, Row, medians, output_of, seconds

BARE_TYPER = [sys.executable, "-c", "import typer; typer.run(lambda name='': None)", "--help"]


def startup(size):
    with TemporaryDirectory() as home:
        with opened(Path(home), repr) as watchbill:
            watchbill.apply(*jobs(10, cron="0 8 * * *"))
            run_id = watchbill.run("job-0").run_id
        lines = (["list"], ["pending"], ["result", run_id])
        commands = {line[0]: [BIN / "watchbill", *line] for line in lines} | {"bare": BARE_TYPER}
        trials = {name: partial(seconds, output_of, each, home) for name, each in commands.items()}
        costs = medians(size(9), trials)
    bare = {"bare Typer's `--help`": costs.pop("bare")}
    for name, cost in costs.items():
        yield Row(f"`watchbill {name}`", cost, "{:.2f} s", bare)
