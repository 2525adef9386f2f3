"""Whole commands, from start to exit, on a ledger with a long history."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.large_ledger import RUNS_EACH, build_ledger
from benchmarks.trials import BIN, Row, medians, output_of, seconds

COMMANDS = ("history", "list", "scorecard")


def scale(size):
    count = size(10_000)
    with TemporaryDirectory() as scratch:
        home = Path(scratch, "home")
        build_ledger(home, count, tables=["runs"])
        trials = {
            name: partial(seconds, output_of, [BIN / "watchbill", name], home) for name in COMMANDS
        }
        costs = medians(size(3), trials)
    of = f"{count:,} automations and {count * RUNS_EACH:,} runs"
    for name, cost in costs.items():
        yield Row(f"`watchbill {name}`, {of}", cost, "{:.1f} s", {})
        of = "the same"
