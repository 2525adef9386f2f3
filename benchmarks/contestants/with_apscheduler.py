import time
from datetime import UTC, datetime, timedelta

from apscheduler.schedulers.background import BackgroundScheduler

from benchmarks.contestants import DISTANT, sqlite_url, start_clock

_work = []
"""A stored job must be importable, so `call` finds the work here."""


def call():
    _work[0]()


def paused(folder):
    store = {"type": "sqlalchemy", "url": sqlite_url(folder)}
    scheduler = BackgroundScheduler(
        jobstores={"default": store}, job_defaults={"misfire_grace_time": None}, timezone=UTC
    )
    scheduler.start(paused=True)
    return scheduler


def burst(folder, count, work):
    _work.append(work)
    scheduler = paused(folder)
    for _ in range(count):
        scheduler.add_job(call)
    begun = start_clock()
    scheduler.resume()
    work.wait()
    assert scheduler.get_jobs() == []  # This waits for the lock under which it removes them.
    return time.perf_counter() - begun


def each_second(folder, work):
    _work.append(lambda: work(datetime.now(UTC).replace(microsecond=0)))
    scheduler = paused(folder)
    first = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=1)
    scheduler.add_job(call, "interval", seconds=1, start_date=first)
    scheduler.resume()


def store_distant(folder, count):
    scheduler = paused(folder)
    for _ in range(count):
        scheduler.add_job(call, "cron", month=DISTANT.month, day=1, hour=8)


def idle(folder):
    paused(folder).resume()
