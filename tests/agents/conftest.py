import asyncio
import os
import threading

import pytest

from tests.support.model_server import ModelServer, call, say
from watchbill.agents.resolve import resolve_agent
from watchbill.agents.runners import Runners
from watchbill.agents.turn import Turn
from watchbill.cancel import CancelSignal
from watchbill.config import Config
from watchbill.home import Home
from watchbill.secrets import Secrets


class Bench:
    """The built-in runner on a loop of its own, with a scripted model and an empty workspace."""

    def __init__(self, server, folder, loop):
        self.server = server
        self.workspace = folder / "workspace"
        self.workspace.mkdir()
        self.home = Home(self.workspace / ".watchbill")
        self.runners = Runners(self.home)
        self.secrets = {"LAB_KEY": "lab-key-123456"}
        self.cancel = CancelSignal()
        self.gated = []
        self.loop = loop

    async def gate(self, tool):
        self.gated.append(tool)

    def start(self, *, model="lab:m", provider=None, preset=None, **fields):
        table = {"base_url": self.server.url, "api_key_env": "LAB_KEY", **(provider or {})}
        providers = {model.partition(":")[0]: table}
        config = Config(providers=providers, presets={"default": preset or {}})
        agent = resolve_agent(config, model=model)
        defaults = {"prompt": "Go.", "max_tool_calls": 20, "workspace": self.workspace}
        turn = Turn(run_id="run-1", agent=agent, **defaults | fields)

        async def perform():
            runner = self.runners.get(agent)
            await runner.prepare(agent)
            secrets = Secrets(os.environ, self.secrets)
            return await runner.run(turn, secrets, self.gate, self.cancel)

        return asyncio.run_coroutine_threadsafe(perform(), self.loop)

    def run(self, *steps, **options):
        self.server.script(*steps)
        return self.start(**options).result(60)

    def use(self, tool, options=None, **arguments):
        """What the model is told when it calls one tool."""
        reply = self.run(call((tool, arguments)), say("Done."), tools=[tool], **options or {})
        assert reply.failure is None
        return self.server.requests[-1].tool_results[0]


@pytest.fixture(scope="session")
def runner_loop():
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    yield loop
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.fixture
def bench(tmp_path, runner_loop):
    with ModelServer() as server:
        bench = Bench(server, tmp_path, runner_loop)
        yield bench
        asyncio.run_coroutine_threadsafe(bench.runners.close(), runner_loop).result(30)
