"""Every figure of docs/performance.md, printed as its table: `python -m benchmarks`.

A measure is a function that yields rows. It passes each of its sizes through `size`.
"""

import argparse
import math
import os
import platform
import sqlite3
import sys
import time
import traceback
from tempfile import TemporaryDirectory

from benchmarks import caching, hook, sandbox, scale, scheduling, startup, tool_calls, worktrees

MEASURES = {
    measure.__name__: measure
    for measure in (
        scheduling.throughput,
        scheduling.lateness,
        scheduling.idle,
        tool_calls.tool_calls,
        caching.caching,
        worktrees.worktrees,
        sandbox.sandbox,
        hook.hook,
        startup.startup,
        scale.scale,
    )
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES))
    parser.add_argument("--fraction", type=float, default=1, help="shrink every size")
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    print(
        f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, {platform.system()},"
        f" Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}\n"
    )
    print("| Measure | Watchbill | Beside | Ratio |\n|---|--:|---|--:|", flush=True)
    seconds, failed = {}, False
    for name in options.only:
        start = time.perf_counter()
        with TemporaryDirectory() as account:
            os.environ["XDG_CACHE_HOME"] = f"{account}/cache"
            try:
                for row in MEASURES[name](lambda full: math.ceil(full * options.fraction)):
                    print(row, flush=True)
            except Exception:  # The other measures are still worth having.
                traceback.print_exc()
                failed = True
        seconds[name] = time.perf_counter() - start
    print("\nIt took", ", ".join(f"{name} {each:.0f} s" for name, each in seconds.items()))
    return int(failed)


sys.exit(main())
