import threading
import time

from benchmarks.contestants import DISTANT, start_clock
from watchbill import Watchbill

SETTINGS = '[scheduler]\nmax_concurrency = {}\n[budgets.shared]\nruns = 1000000000\nper = "1d"\n'


def opened(folder, work, concurrency=100, more=""):
    (folder / "config.toml").write_text(SETTINGS.format(concurrency) + more)
    watchbill = Watchbill(folder)
    watchbill.routine("work", version=1)(work)
    return watchbill


def jobs(count, prefix="job", **schedule):
    keys = {"routine": "work", "schedule": schedule, "budget": "shared"}
    return [{"id": f"{prefix}-{number}", **keys} for number in range(count)]


def burst(folder, count, work):
    with opened(folder, lambda run: work()) as watchbill:
        watchbill.apply(*jobs(count, every="1h"))
        return _timed_drain(watchbill, count)


def store_varied(folder, count):
    """Each job has a schedule and a budget of its own, and an output."""
    due = jobs(count, every="1h")
    for number, job in enumerate(due):
        job |= {"schedule": {"every": f"{3600 + number}s"}, "budget": {"runs": 5, "per": "1d"}}
    with opened(folder, repr) as watchbill:
        watchbill.apply(*due)


def drain_varied(folder, count, work):
    def routine(run):
        work()
        return run.automation_id

    with opened(folder, routine) as watchbill:
        return _timed_drain(watchbill, count)


def _timed_drain(watchbill, count):
    start = start_clock()
    watchbill.drain()
    seconds = time.perf_counter() - start
    assert [run.status for run in watchbill.history()] == ["succeeded"] * count
    return seconds


def each_second(folder, work):
    watchbill = opened(folder, lambda run: work(run.scheduled_at))
    watchbill.apply(*jobs(1, every="1s"))
    threading.Thread(target=watchbill.serve, daemon=True).start()


def store_distant(folder, count):
    with opened(folder, repr) as watchbill:
        watchbill.apply(*jobs(count, cron=f"0 8 1 {DISTANT.month} *"))


def idle(folder):
    threading.Thread(target=opened(folder, repr).serve, daemon=True).start()
