"""Throughput with 1, 2 and 4 workers, on jobs that wait for a model: `python -m benchmarks.fleet`.

A daemon, each worker, PostgreSQL and Temporal's development server are processes on this machine.
Each worker runs one job at a time, and the scripted model answers after a fixed delay. The time is
from applying the jobs to the last outcome in the ledger.
"""

import os
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from tests.fleet.servers import PostgresCluster, TemporalServer
from tests.support.automations import agent, provider
from tests.support.commands import Processes
from tests.support.model_server import ModelServer, hold, say
from watchbill import Watchbill

JOBS_PER_WORKER = 8
MODEL_SECONDS = 2


def slowly(request):
    time.sleep(MODEL_SECONDS)
    return say("Done.")


def start_jobs(owner: Watchbill, workspace: Path, label: str, count: int) -> list[str]:
    ids = [f"{label}-{number}" for number in range(count)]
    owner.apply(*(agent(id, queue="bench", workspace=str(workspace)) for id in ids))
    return ids


def wait_for_success(owner: Watchbill, ids: list[str]) -> None:
    for id in ids:
        while not ((runs := owner.history(id)) and runs[0].diagnostic):
            time.sleep(0.05)
        assert runs[0].status == "succeeded", runs[0]


def runs_per_minute(owner: Watchbill, model: ModelServer, workspace: Path, workers: int) -> float:
    # One held job for each worker, so that all have loaded the model library before the timing.
    model.script(hold())
    requests = len(model.requests)
    warm_up = start_jobs(owner, workspace, f"warm-{workers}", workers)
    model.wait_for_requests(requests + workers, timeout=120)
    model.release()
    wait_for_success(owner, warm_up)

    model.script(slowly)
    jobs, began = JOBS_PER_WORKER * workers, time.perf_counter()
    wait_for_success(owner, start_jobs(owner, workspace, f"timed-{workers}", jobs))
    return 60 * jobs / (time.perf_counter() - began)


def main() -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        model = stack.enter_context(ModelServer())
        postgres = stack.enter_context(PostgresCluster())
        temporal = stack.enter_context(TemporalServer(folder, file=folder / "temporal.db"))
        processes = stack.enter_context(closing(Processes(folder)))
        address = f'[temporal]\naddress = "{temporal.address}"\n'
        scheduler = "[scheduler]\nmax_concurrency = 8\n"
        settings = {
            "home": f'database = "{postgres.url}"\n{address}{scheduler}{provider(model)}',
            "worker": address,
        }
        for name, text in settings.items():
            (folder / name).mkdir()
            (folder / name / "config.toml").write_text(text)
        owner = stack.enter_context(Watchbill(folder / "home"))
        processes.serve(env={"WATCHBILL_HOME": str(folder / "home")})

        print(f"{JOBS_PER_WORKER} jobs of {MODEL_SECONDS} s a worker, {os.cpu_count()} cores")
        print("workers  runs/min  of ideal  speed-up")
        rates: dict[int, float] = {}
        for workers in (1, 2, 4):
            for _ in range(workers - max(rates, default=0)):
                env = {"WATCHBILL_HOME": str(folder / "worker")}
                processes.start("worker --queue bench", env=env)
            rate = rates[workers] = runs_per_minute(owner, model, folder, workers)
            ideal = 60 * workers / MODEL_SECONDS
            print(f"{workers:7}  {rate:8.1f}  {rate / ideal:8.0%}  {rate / rates[1]:8.2f}")


if __name__ == "__main__":
    main()
