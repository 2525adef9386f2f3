"""The measures on which all four schedulers compete."""

import statistics
import threading
import time
from datetime import UTC, datetime
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.scheduler.contestants import NAMES
from benchmarks.scheduler.trials import isolated, judge, medians, report

WARM_UP = 3
"""Samples of lateness that are dropped, and seconds before idleness is measured."""


def throughput(size):
    count = size(2000)
    trials = {name: partial(_trial, _burst, name, count) for name in NAMES}
    trials["watchbill, cold"] = partial(_cold_burst, count, varied=False)
    trials["watchbill, cold and varied"] = partial(_cold_burst, count, varied=True)
    rates = medians(size(11), trials)
    report(f"{count:,} jobs due at once", rates, "runs/s")
    judge("to huey", rates["watchbill"] / rates["huey"], at_least=1)
    judge("to DBOS", rates["watchbill"] / rates["dbos"], at_least=10)


def lateness(size):
    count = 1 + size(100)
    samples = {name: _trial(_lateness, name, count) for name in NAMES}
    p99 = {
        name: statistics.quantiles(each, n=100, method="inclusive")[98]
        for name, each in samples.items()
    }
    middle = {name: statistics.median(each) for name, each in samples.items()}
    report(f"Lateness of a lone job over {count} slots, median", middle, "ms", 1)
    report("The same, p99", p99, "ms", 1)
    judge("p99 to APScheduler's", p99["watchbill"] / p99["apscheduler"], at_most=5)


def idle(size):
    count, cpu, memory = size(10_000), {}, {}
    for name in NAMES:
        with TemporaryDirectory() as folder:
            isolated(_store, name, folder, count)
            cpu[name], memory[name] = isolated(_idle, name, folder, size(30))
    report(f"Idle with {count:,} schedules", cpu, "% of a core", 2)
    report("The same, resident memory", memory, "MB")
    judge("% of a core", cpu["watchbill"], at_most=0.5)
    judge("memory to DBOS's", memory["watchbill"] / memory["dbos"], at_most=1)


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
    return import_module(f"benchmarks.scheduler.contestants.with_{name}")


def _burst(name, folder, count):
    work = _Counted(count)
    seconds = _contestant(name).burst(Path(folder), count, work)
    work.wait()
    return count / seconds


def _cold_burst(count, varied):
    """As when the command line applies the jobs: the process that runs them has seen none."""
    with TemporaryDirectory() as folder:
        isolated(_store_due, folder, count, varied)
        return count / isolated(_drain, folder, count, varied)


def _store_due(folder, count, varied):
    _contestant("watchbill").store_due(Path(folder), count, varied)


def _drain(folder, count, varied):
    return _contestant("watchbill").drain_stored(Path(folder), count, _Counted(count), varied)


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
    _contestant(name).store_distant(Path(folder), count)


def _idle(name, folder, seconds):
    _contestant(name).idle(Path(folder))
    time.sleep(WARM_UP)
    before = time.process_time()
    time.sleep(seconds)
    return 100 * (time.process_time() - before) / seconds, psutil.Process().memory_info().rss / 1e6
