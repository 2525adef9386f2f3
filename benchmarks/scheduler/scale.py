"""Whether a tick, `history` and `doctor` cost more in a ledger ten times the size."""

import sqlite3
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.scheduler.contestants import DISTANT
from benchmarks.scheduler.contestants.with_watchbill import jobs, opened
from benchmarks.scheduler.trials import judge, medians, report
from watchbill.automations.scheduler.coordinator import Coordinator

RUNS_PER_SCHEDULE = 10
_SEEDS = 100
_ROUNDS = 30
_KEYS_OF_A_RUN = {
    "occurrences": "id",
    "runs": "id",
    "attempts": "run_id",
    "results": "run_id",
    "reservations": "key",
}


def scale(size):
    counts = size(10_000), size(100_000)
    with TemporaryDirectory() as small, TemporaryDirectory() as large:
        homes = {n: _filled(Path(at), n) for n, at in zip(counts, (small, large), strict=True)}
        for operation, prepare in _OPERATIONS.items():
            trials = {f"{n:,} schedules": partial(_timed, prepare, wb) for n, wb in homes.items()}
            costs = medians(_ROUNDS, trials)
            report(f"{operation}, with {RUNS_PER_SCHEDULE} past runs a schedule", costs, "ms", 1)
            tenth, whole = costs.values()
            judge("to a tenth of the size", whole / tenth, at_most=2)
        for watchbill in homes.values():
            watchbill.close()


def _filled(folder, count):
    """Real schedules, and the rows of a hundred real runs copied under new ids."""
    watchbill = opened(folder, lambda run: None)
    watchbill.apply(*jobs(_SEEDS, "seed", every="3650d"))
    watchbill.drain()
    watchbill.apply(*jobs(count, cron=f"0 8 1 {DISTANT.month} *"))
    copies = count * RUNS_PER_SCHEDULE // _SEEDS
    with closing(sqlite3.connect(folder / "ledger.db")) as ledger, ledger:
        for table, key in _KEYS_OF_A_RUN.items():
            names = [row[1] for row in ledger.execute(f"PRAGMA table_info({table})")]
            changed = {
                "seq": "NULL",
                key: f"printf('%06x', n) || substr({key}, 7)",
                "automation_id": f"'job-' || ((n * {_SEEDS} + old.rowid) % {count})",
            }
            columns = ", ".join(changed.get(name, f'"{name}"') for name in names)
            ledger.execute(
                f"WITH RECURSIVE copy(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copy LIMIT ?)"
                f" INSERT INTO {table} SELECT {columns} FROM copy, {table} AS old",
                [copies],
            )
    assert watchbill.history("job-1")
    return watchbill


def _tick(watchbill):
    """A drain of ten runs, which is a few ticks from end to end."""
    watchbill.apply(*jobs(10, f"due-{time.monotonic_ns()}", every="3650d"))
    return partial(Coordinator(watchbill._engine).drain, on_duty=lambda: None)


_OPERATIONS = {
    "Ticks that run ten jobs": _tick,
    "history": lambda watchbill: partial(watchbill.history, limit=20),
    "history ID": lambda watchbill: partial(watchbill.history, "job-1", limit=20),
    "doctor": lambda watchbill: watchbill.doctor,
}


def _timed(prepare, watchbill):
    operation = prepare(watchbill)
    start = time.perf_counter()
    operation()
    return 1000 * (time.perf_counter() - start)
