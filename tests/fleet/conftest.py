"""A real Temporal server, and coordinators and workers on threads of this process.

Nothing here imports temporalio until a fixture needs it, so the default suite runs without it.
"""

import asyncio
import threading
import uuid

import pytest

from tests.fleet.servers import PostgresCluster, TemporalServer
from tests.support.automations import agent, outcomes, provider
from tests.support.commands import PATIENCE, wait_until
from watchbill import Watchbill
from watchbill.app.assembly import local_executors
from watchbill.automations.definitions.routines import Routine, Routines
from watchbill.base.home import Home
from watchbill.base.secrets import Secrets
from watchbill.config import load_config
from watchbill.fleet.endpoint import Endpoint

WORKERS_KEY = "key-that-only-workers-have"


@pytest.fixture(scope="session")
def temporal(tmp_path_factory):
    with TemporalServer(tmp_path_factory.mktemp("temporal")) as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    with PostgresCluster() as cluster:
        yield cluster


@pytest.fixture
def fleet(temporal, home, configure, model, workspace, tmp_path):
    fleet = Fleet(temporal, home, configure, model, tmp_path)
    yield fleet
    fleet.close()


class Running:
    def __init__(self, serve, stop):
        self._stop = stop
        self._thread = threading.Thread(target=serve, daemon=True)
        self._thread.start()

    def stop(self, times=1):
        for _ in range(times):
            self._stop()
        self._thread.join(PATIENCE)
        assert not self._thread.is_alive()


class Fleet:
    """One owner, and a queue that no other test uses."""

    def __init__(self, server, home, configure, model, folder):
        self.queue = f"队列-{uuid.uuid4().hex[:8]}"
        self.server = server
        self._home = home
        self._configure = configure
        self._model = model
        self._folder = folder
        self._running = []
        self._opened = []
        self.configure()
        self.owner = self.open()

    def configure(self, more="", scheduler=""):
        self._configure(
            provider(self._model, key_env="LAB_KEY")
            + f'[temporal]\naddress = "{self.server.address}"\n'
            + f"[scheduler]\nmax_concurrency = 4\n{scheduler}\n{more}"
        )

    def use(self, server, **settings):
        self.server = server
        self.configure(**settings)

    def open(self):
        self._opened.append(Watchbill(self._home.path))
        return self._opened[-1]

    def apply(self, id="job", kind=agent, **keys):
        self.owner.apply(kind(id, queue=self.queue, **keys))

    def daemon(self):
        watchbill = self.open()
        running = self._run(watchbill.serve, watchbill.stop)
        wait_until(lambda: watchbill.health().scheduler.daemon_alive)
        return running

    def worker_home(self):
        """It holds the model's key and no ledger."""
        home = Home(self._folder / "worker")
        home.create()
        home.config_file.write_text(f'[temporal]\naddress = "{self.server.address}"\n')
        home.secrets_file.write_text(f"LAB_KEY={WORKERS_KEY}\n")
        return home

    def worker(self, routine=None, concurrency=1):
        from watchbill.fleet.temporal.worker import Worker

        home = self.worker_home()
        config, routines = load_config(home), Routines()
        if routine:
            routines.register(Routine("work", 1, routine))
        executors = local_executors(home, lambda: Secrets.load(home), routines)
        worker = Worker(Endpoint.read(config, home), self.queue, executors, config.scheduler)
        return self._run(lambda: worker.serve(concurrency), worker.stop)

    def until(self, *expected, id=None):
        def seen():
            return outcomes(self.owner, id)

        wait_until(lambda: seen() == list(expected), seen)

    def run(self, id="job"):
        return self.owner.result(self.owner.history(id)[0].run_id)

    def incidents(self):
        return [message.title for message in self.owner.inbox() if "incident" in message.title]

    def ask_temporal(self, question):
        from temporalio.client import Client

        async def ask():
            return await question(await Client.connect(self.server.address))

        return asyncio.run(ask())

    def execution(self, id="job"):
        """Temporal's record of the first attempt of the latest run, or None."""
        from temporalio.service import RPCError

        execution_id = f"{self.owner.history(id)[0].run_id}-1"

        async def describe(client):
            try:
                handle = client.get_activity_handle(execution_id)
                return await handle.describe(include_input=True, include_outcome=True)
            except RPCError:
                return None

        return self.ask_temporal(describe)

    def close(self):
        for running in self._running:
            running.stop(times=2)
        for watchbill in self._opened:
            watchbill.close()

    def _run(self, serve, stop):
        self._running.append(Running(serve, stop))
        return self._running[-1]
