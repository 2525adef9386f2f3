"""A runner with a scripted model and an empty workspace. A conftest imports the fixtures."""

import asyncio
import os
import threading

import pytest

from tests.support.clock import TestClock
from tests.support.model_server import ModelServer, call, say
from watchbill.agents.journal import Journal
from watchbill.agents.resolve import resolve_agent
from watchbill.agents.runners import Runners
from watchbill.agents.turn import Turn
from watchbill.base.cancel import CancelReason, CancelSignal
from watchbill.base.home import Home
from watchbill.base.secrets import Secrets
from watchbill.config import Config
from watchbill.sandbox.planning import configured, plan


class Bench:
    """Performs turns on a loop of its own. `use_runner` chooses another than the built-in one."""

    def __init__(self, server, folder, loop):
        self.server = server
        self.workspace = folder / "workspace"
        self.workspace.mkdir()
        self.home = Home(self.workspace / ".watchbill")
        self.runners = Runners(self.home)
        self.secrets = {"LAB_KEY": "lab-key-123456"}
        self.clock = TestClock()
        self.cancel = CancelSignal(self.clock)
        self.gated = []
        self.steps = {}
        self.loop = loop
        self.model = "lab:m"
        self.provider = {"base_url": server.url, "api_key_env": "LAB_KEY"}
        self.preset = {}

    def use_runner(self, runner, *, command, model, api):
        self.model = model
        self.provider["api"] = api
        self.preset = {"runner": runner, "command": command}

    async def gate(self, tool):
        self.gated.append(tool)

    async def record(self, steps):
        self.steps |= {(step.writer, step.position): step for step in steps}

    async def admit(self, call, steps):
        await self.record(steps)
        await self.gate(call.tool)

    def journal(self, *kinds):
        """The entries so far, or those of some kinds."""
        entries = [step.entry for step in self.steps.values()]
        return [entry for entry in entries if not kinds or entry.kind in kinds]

    def turn(self, *, model=None, provider=None, preset=None, **fields):
        model = model or self.model
        providers = {model.partition(":")[0]: self.provider | (provider or {})}
        config = Config(providers=providers, presets={"default": self.preset | (preset or {})})
        agent = resolve_agent(config, model=model)
        defaults = {"prompt": "Go.", "max_tool_calls": 20, "workspace": self.workspace}
        if agent.runner == "dsh":  # It unpacks 2,700 files, each of which is checked in place.
            allowed = configured(self.home, self.workspace)
            defaults["reach"] = plan(allowed, self.workspace, self.home, worktree=self.workspace)
        return Turn(run_id="run-1", agent=agent, **defaults | fields)

    def start(self, **options):
        turn = self.turn(**options)

        async def perform():
            runner = self.runners.get(turn.agent)
            await runner.prepare(turn.agent)
            secrets = Secrets(os.environ, self.secrets)
            journal = Journal(self, secrets)
            try:
                return await runner.run(turn, secrets, journal, self.cancel)
            finally:
                await self.record(journal.close())

        return asyncio.run_coroutine_threadsafe(perform(), self.loop)

    def run(self, *steps, **options):
        self.server.script(*steps)
        return self.start(**options).result(60)

    def use(self, tool, options=None, **arguments):
        """What the model is told when it calls one tool."""
        reply = self.run(call((tool, arguments)), say("Done."), tools=[tool], **options or {})
        assert reply.failure is None or reply.failure.code == "tools-failed", reply.failure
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
        bench.cancel.set(CancelReason.SHUTDOWN)
        asyncio.run_coroutine_threadsafe(bench.runners.close(), runner_loop).result(30)
