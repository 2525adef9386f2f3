"""Watchbill's scheduler beside others."""

import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.trials import Row, isolated, medians

WARM_UP = 3
"""Samples of lateness that are dropped."""
SETTLING_SECONDS = 8
"""Before idleness is measured. A new daemon first checks its ledger and backs it up."""

_RATE = "{:,.0f}/s"


def throughput(size):
    for count, rounds, others in ((size(2000), 5, ()), (size(500), 3, ("APScheduler", "DBOS"))):
        trials = {name: partial(_trial, _burst, name, count) for name in ("Watchbill", "huey")}
        rates = medians(size(rounds), trials | {"varied": partial(_varied_burst, count)})
        huey = {"huey": rates["huey"]}
        slower = {name: _trial(_burst, name, count) for name in others}
        yield Row(f"{count:,} varied jobs due at once", rates["varied"], _RATE, huey)
        yield Row(f"{count:,} alike jobs due at once", rates["Watchbill"], _RATE, huey | slower)


def lateness(size):
    names = ("Watchbill", "APScheduler", "huey")
    late = {name: statistics.median(_trial(_lateness, name, size(9))) for name in names}
    yield Row("Lateness of a lone job", late.pop("Watchbill"), "{:.1f} ms", late)


def idle(size):
    """Each has its own process and counts its own CPU time, so they idle side by side."""
    count, cpu, memory = size(10_000), {}, {}
    with TemporaryDirectory() as scratch, ThreadPoolExecutor() as pool:
        folders = {name: Path(scratch, name) for name in ("Watchbill", "huey", "APScheduler")}
        list(pool.map(lambda name: isolated(_store, name, folders[name], count), folders))
        idled = pool.map(lambda name: isolated(_idle, name, folders[name], size(15)), folders)
        for name, figures in zip(folders, idled, strict=True):
            cpu[name], memory[name] = figures
    yield Row(f"Idle with {count:,} schedules, of a core", cpu.pop("Watchbill"), "{:.2f}%", cpu)
    yield Row("The same, memory", memory.pop("Watchbill"), "{:.0f} MB", memory)


class _Counted:
    """Work that does nothing but count its calls."""

    def __init__(self, expected):
        self._times = []
        self._expected = expected
        self._first, self._all = threading.Event(), threading.Event()

    def __call__(self):
        self._times.append(time.perf_counter())
        if not self._first.is_set():
            self._first.set()
        if len(self._times) == self._expected:
            self._all.set()

    def wait_for_first(self):
        assert self._first.wait(60)
        return self._times[0]

    def wait(self):
        assert self._all.wait(600)


def _trial(function, name, count):
    with TemporaryDirectory() as folder:
        return isolated(function, name, folder, count)


def _contestant(name):
    return import_module(f"benchmarks.contestants.with_{name.lower()}")


def _burst(name, folder, count):
    work = _Counted(count)
    seconds = _contestant(name).burst(Path(folder), count, work)
    work.wait()
    return count / seconds


def _varied_burst(count):
    """As when the command line applies the jobs: the process that runs them has seen none."""
    with TemporaryDirectory() as folder:
        isolated(_store_due, folder, count)
        return count / isolated(_drain, folder, count)


def _store_due(folder, count):
    _contestant("watchbill").store_varied(Path(folder), count)


def _drain(folder, count):
    return _contestant("watchbill").drain_varied(Path(folder), count, _Counted(count))


def _lateness(name, folder, count):
    samples, enough = [], threading.Event()

    def work(due):
        samples.append((datetime.now(UTC) - due).total_seconds() * 1000)
        if len(samples) == WARM_UP + count:
            enough.set()

    _contestant(name).each_second(Path(folder), work)
    assert enough.wait(60 + 5 * count)
    return samples[WARM_UP : WARM_UP + count]


def _store(name, folder, count):
    Path(folder).mkdir()
    _contestant(name).store_distant(Path(folder), count)


def _idle(name, folder, seconds):
    _contestant(name).idle(Path(folder))
    time.sleep(SETTLING_SECONDS)
    before = time.process_time()
    time.sleep(seconds)
    return 100 * (time.process_time() - before) / seconds, psutil.Process().memory_info().rss / 1e6
