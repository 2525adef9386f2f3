import gc
import time

from dbos import DBOS, DBOSClient

from benchmarks.contestants import sqlite_url

CONCURRENCY = 100
POLL_SECONDS = 0.01


def declared(folder, work):
    settings = {"system_database_url": sqlite_url(folder), "application_version": "1"}
    DBOS(config={"name": "bench", "log_level": "ERROR", **settings})

    @DBOS.workflow(name="work")
    def workflow():
        work()


def burst(folder, count, work):
    declared(folder, work)
    DBOS.launch()
    # Nothing is taken from the queue until it is registered.
    client = DBOSClient(system_database_url=sqlite_url(folder))
    for _ in range(count):
        client.enqueue({"queue_name": "burst", "workflow_name": "work"})
    gc.collect()  # As in `start_clock`, though its time counts only from its first job.
    DBOS.register_queue("burst", worker_concurrency=CONCURRENCY, polling_interval_sec=POLL_SECONDS)
    begun = work.wait_for_first()
    work.wait()
    while DBOS.list_workflows(status="PENDING", limit=1):
        time.sleep(POLL_SECONDS)
    return time.perf_counter() - begun
