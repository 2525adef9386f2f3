"""Two coordinators and three workers, as real processes, with one fault after another.

The judge is the scripted model, which sees every attempt that really began.
"""

import re
import signal
import time
from collections import Counter
from datetime import timedelta
from itertools import pairwise

import pytest

from tests.fleet.servers import PostgresCluster
from tests.support.automations import agent, provider
from tests.support.commands import Processes, wait_until
from tests.support.model_server import asked_in, hold, say
from watchbill import Watchbill
from watchbill.automations.runs import history

pytestmark = pytest.mark.fleet

QUEUE = "drill"
EVERY = timedelta(seconds=2)
CAP = 4
SETTINGS = f"""
[scheduler]
duty_lease = "3s"
task_lease = "8s"
max_concurrency = 8
[budgets.scarce]
runs = {CAP}
per = "3650d"
"""
STEADY = {
    "skipping": {"overlap": "skip"},
    "queueing": {"overlap": "queue-one"},
    "frugal-1": {"budget": "scarce"},
    "frugal-2": {"budget": "scarce"},
}
TELL_RUN_AND_WORKER = 'echo "run=$WATCHBILL_RUN worker=$WORKER"'


class Witness:
    """Steady jobs get a slow answer, and any other is held until the model is released."""

    def __init__(self):
        self.begun = []
        self.spans = []

    def __call__(self, request):
        run, worker = re.search(r"run=(\w+) worker=(\d)", request.prompt).groups()
        job, began = asked_in(request.prompt).split()[-1], time.monotonic()
        self.begun.append((job, run, int(worker)))
        if job not in STEADY:
            return hold(say(f"Result of {run}"))
        time.sleep(1.25 * EVERY.total_seconds())  # So that each run meets the next slot.
        self.spans.append((job, began, time.monotonic()))
        return say(f"Result of {run}")

    def worker_of(self, wanted):
        return next((worker for job, _, worker in self.begun if job == wanted), None)


class Drill:
    def __init__(self, owner, model, processes, worker_home):
        self.owner, self.witness = owner, Witness()
        self._model, self._processes, self._worker_home = model, processes, worker_home
        self.workers = [self.start_worker(number) for number in range(3)]
        self.coordinators = [self.start_coordinator() for _ in range(2)]
        for worker in self.workers:
            worker.wait_to_say("Working on the queue")

    def start_coordinator(self):
        return self._processes.start("serve --no-web")

    def start_worker(self, number):
        env = {"WATCHBILL_HOME": str(self._worker_home), "WORKER": str(number)}
        return self._processes.start(f"worker --queue {QUEUE} --concurrency 2", env=env)

    def apply(self, id, **keys):
        where = {"queue": QUEUE, "context": TELL_RUN_AND_WORKER, "pass_env": ["WORKER"]}
        self.owner.apply(agent(id, prompt=id, max_retries=2, **where, **keys))

    def begin_long_job(self, id):
        self._model.script(self.witness)
        self.apply(id)
        wait_until(lambda: self.witness.worker_of(id) is not None, self.logs)

    def finish_long_job(self, id):
        self._model.release()
        wait_until(lambda: self.owner.history(id)[0].diagnostic, self.logs)

    def leader(self):
        def on_duty():
            live = [each for each in self.coordinators if each.poll() is None]
            return [p for p in live if p.log.rfind("Scheduling.") > p.log.rfind("Standing by")]

        wait_until(lambda: len(on_duty()) == 1, self.logs)
        return on_duty()[0]

    def logs(self):
        return "\n".join(each.log for each in (*self.coordinators, *self.workers))


@pytest.fixture
def cluster():
    with PostgresCluster() as cluster:
        yield cluster


@pytest.fixture
def drill(cluster, temporal, home, model, workspace, tmp_path):
    address = f'[temporal]\naddress = "{temporal.address}"\n'
    home.config_file.write_text(f'database = "{cluster.url}"\n{address}{provider(model)}{SETTINGS}')
    (tmp_path / "worker").mkdir()
    (tmp_path / "worker/config.toml").write_text(address)
    processes = Processes(tmp_path)
    try:
        with Watchbill(home.path) as owner:
            yield Drill(owner, model, processes, tmp_path / "worker")
    finally:
        processes.close()


def test_no_fault_loses_repeats_overspends_or_overlaps(drill, cluster, model, tmp_path):
    owner, witness = drill.owner, drill.witness
    model.script(witness)
    for id, keys in STEADY.items():
        drill.apply(id, every="2s", **keys)

    drill.begin_long_job("worker-killed")
    victim = witness.worker_of("worker-killed")
    drill.workers[victim].finish(signal.SIGKILL)
    drill.workers.append(drill.start_worker(3))
    drill.finish_long_job("worker-killed")

    drill.begin_long_job("leader-killed")
    drill.leader().finish(signal.SIGKILL)
    drill.coordinators.append(drill.start_coordinator())
    drill.finish_long_job("leader-killed")

    drill.begin_long_job("leader-frozen")
    frozen = drill.leader()
    frozen.send_signal(signal.SIGSTOP)
    wait_until(frozen.is_frozen)
    drill.finish_long_job("leader-frozen")
    frozen.send_signal(signal.SIGCONT)
    assert drill.leader() is not frozen

    drill.begin_long_job("database-restarted")
    leader = drill.leader()
    complaints = leader.log.count("Trying again")
    cluster.crash()
    model.release()
    wait_until(lambda: leader.log.count("Trying again") > complaints, drill.logs)
    cluster.start()
    drill.finish_long_job("database-restarted")

    before = len(witness.spans)
    wait_until(lambda: len(witness.spans) > before + 1, drill.logs)
    for id in STEADY:
        owner.pause(id)
    wait_until(lambda: all(run.diagnostic for run in owner.history()), drill.logs)
    survivors = [p for p in (*drill.coordinators, *drill.workers) if p.poll() is None]
    assert [process.finish(signal.SIGTERM).code for process in survivors] == [0] * 5, drill.logs()
    assert "Traceback" not in drill.logs()
    assert list((tmp_path / "worker").glob("ledger*")) == []

    runs = {run.run_id: owner.result(run.run_id) for run in owner.history()}
    assert Counter(run for _, run, _ in witness.begun).most_common(1)[0][1] == 1
    for _, run_id, worker in witness.begun:
        run = runs[run_id]
        if worker != victim or run.status != "unknown":
            assert (run.status, run.output) == ("succeeded", f"Result of {run_id}")
    unknown = [run for run in runs.values() if run.status == "unknown"]
    assert {run.diagnostic.code for run in unknown} == {"worker-lost"}
    assert "worker-killed" in [run.automation_id for run in unknown]
    assert len(unknown) <= 2  # As many as that worker had room for.
    assert 0 < sum(job.startswith("frugal") for job, _, _ in witness.begun) <= CAP
    assert "budget-spent" in [run.diagnostic.code for run in runs.values()]
    for id in STEADY:
        spans = sorted((began, ended) for job, began, ended in witness.spans if job == id)
        assert all(earlier[1] <= later[0] for earlier, later in pairwise(spans))
        assert {later - earlier for earlier, later in pairwise(slots_of(owner, id))} == {EVERY}


def slots_of(owner, id):
    """Each slot that the ledger accounts for, as a run or as a skip."""
    with owner._ledger.read() as tx:
        skips = history.skipped(tx, id, 10_000)
    skipped = [skip.scheduled_at + step * EVERY for skip in skips for step in range(skip.slots)]
    return sorted([*skipped, *(run.scheduled_at for run in owner.history(id))])
