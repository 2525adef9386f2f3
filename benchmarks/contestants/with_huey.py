import time
from datetime import UTC, datetime, timedelta

from huey import SqliteHuey

from benchmarks.contestants import DISTANT, start_clock

WORKERS = 1
"""Its quickest setting here, since its workers queue for one connection."""


def opened(folder, work):
    huey = SqliteHuey(filename=str(folder / "peer.db"), fsync=True, results=False)
    return huey, huey.task(name="work")(lambda *arguments: work(*arguments))


def start(huey):
    huey.create_consumer(workers=WORKERS, periodic=False, max_delay=0.1).start()


def burst(folder, count, work):
    huey, task = opened(folder, work)
    for _ in range(count):
        task()
    begun = start_clock()
    start(huey)
    work.wait()
    return time.perf_counter() - begun


def each_second(folder, work):
    def again(due):
        work(due)
        following = due + timedelta(seconds=1)
        task.schedule([following], eta=following)

    huey, task = opened(folder, again)
    task(datetime.now(UTC))
    start(huey)


def store_distant(folder, count):
    huey, task = opened(folder, repr)
    for _ in range(count):
        job = task.s()
        job.eta = DISTANT.replace(tzinfo=None)
        huey.add_schedule(job)


def idle(folder):
    start(opened(folder, repr)[0])
