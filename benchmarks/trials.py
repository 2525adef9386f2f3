"""Running trials, each in a process of its own if need be, and summing them up."""

import json
import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

BIN = Path(sys.executable).parent


@dataclass(frozen=True)
class Row:
    measure: str
    ours: float
    unit: str
    """A format, such as "{:.1f} ms"."""
    peers: dict[str, float]
    """The ratio is to the first."""

    def __str__(self):
        beside = "; ".join(f"{name} {self.unit.format(each)}" for name, each in self.peers.items())
        first = next(iter(self.peers.values()), None)
        ratio = f"{self.ours / first:.2f}" if first else ""
        return f"| {self.measure} | {self.unit.format(self.ours)} | {beside} | {ratio} |"


def isolated(function, *arguments):
    """What `function` returns in a new process, which then ends without any clean-up."""
    target = [function.__module__, function.__name__, json.dumps(arguments, default=str)]
    command = [sys.executable, "-m", __spec__.name, *target]
    printed = subprocess.check_output(command, cwd=Path(__file__).parents[1])
    return json.loads(printed.splitlines()[-1])


def medians(rounds, trials):
    """Run the named trials in turn, so that all meet the same load, and give each one's median."""
    results = [{name: trial() for name, trial in trials.items()} for _ in range(rounds)]
    return {name: statistics.median(result[name] for result in results) for name in trials}


def seconds(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def output_of(command, home, **options):
    environment = os.environ | {"WATCHBILL_HOME": str(home)}
    done = subprocess.run(command, env=environment, capture_output=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


if __name__ == "__main__":
    module, name, arguments = sys.argv[1:]
    print(json.dumps(getattr(import_module(module), name)(*json.loads(arguments))), flush=True)
    os._exit(0)
