"""Running one trial in a process of its own, and summing trials up."""

import json
import os
import statistics
import subprocess
import sys
from importlib import import_module
from pathlib import Path


def isolated(function, *arguments):
    """What `function` returns in a new process, which then ends without any clean-up."""
    target = [function.__module__, function.__name__, json.dumps(arguments, default=str)]
    command = [sys.executable, "-m", __spec__.name, *target]
    printed = subprocess.check_output(command, cwd=Path(__file__).parents[2])
    return json.loads(printed.splitlines()[-1])


def medians(rounds, trials):
    """Run the named trials in turn, so that all meet the same load, and give each one's median."""
    results = [{name: trial() for name, trial in trials.items()} for _ in range(rounds)]
    return {name: statistics.median(result[name] for result in results) for name in trials}


def judge(claim, figure, *, at_most=None, at_least=None):
    met = figure <= at_most if at_least is None else figure >= at_least
    target = f"at most {at_most:g}" if at_least is None else f"at least {at_least:g}"
    print(f"  {claim}: {figure:.2f} (target: {target}) {'met' if met else 'MISSED'}", flush=True)


def report(title, figures, unit, digits=0):
    print(title, flush=True)
    for name, figure in figures.items():
        print(f"  {name:<28}{figure:>12,.{digits}f} {unit}", flush=True)


if __name__ == "__main__":
    module, name, arguments = sys.argv[1:]
    print(json.dumps(getattr(import_module(module), name)(*json.loads(arguments))), flush=True)
    os._exit(0)
