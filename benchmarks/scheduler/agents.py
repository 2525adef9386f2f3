"""Agent runs against a scripted model, which is served from another process than the trial."""

import asyncio
import threading
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.scheduler.contestants.with_watchbill import opened
from benchmarks.scheduler.trials import isolated, judge, medians, report
from tests.support.model_server import ModelServer, say

AT_ONCE = 200
SLOW_SECONDS = 2
_WARM_UP = 20


def agent_overhead(size):
    count = size(200)
    with ModelServer() as server:
        trials = {"watchbill": _through_watchbill, "pydantic-ai": _bare}
        costs = medians(
            size(5),
            {name: partial(isolated, trial, server.url, count) for name, trial in trials.items()},
        )
    report(f"{count} agent runs in a row, against an instant model", costs, "ms a run", 1)
    judge("to bare pydantic-ai", costs["watchbill"] / costs["pydantic-ai"], at_most=1.5)


def agent_load(size):
    waves = 1 + size(49)
    waiting, peak, lock = [0], [0], threading.Lock()

    def slowly(request):
        with lock:
            waiting[0] += 1
            peak[0] = max(peak[0], waiting[0])
        time.sleep(SLOW_SECONDS)
        with lock:
            waiting[0] -= 1
        return say("ok")

    with ModelServer() as server:
        server.script(slowly)
        memory, failures = isolated(_in_waves, server.url, waves)
    marks = sorted({0, waves // 5, waves // 2, waves - 1})
    sizes = {f"after {(wave + 1) * AT_ONCE:,} runs": memory[wave] for wave in marks}
    report(f"{AT_ONCE} agent runs at once, against a slow model", sizes, "MB")
    judge("most requests at once", peak[0], at_least=AT_ONCE)
    judge("runs that did not succeed", failures, at_most=0)
    judge("memory at the end, to a fifth in", memory[-1] / memory[waves // 5], at_most=1.1)


def _agents(count, prefix):
    keys = {"prompt": "Report.", "model": "lab:m", "schedule": {"every": "1d"}, "budget": "shared"}
    return [{"id": f"{prefix}-{number}", **keys} for number in range(count)]


def _opened(folder, url, concurrency):
    return opened(Path(folder), repr, concurrency, f'[providers.lab]\nbase_url = "{url}"')


def _through_watchbill(url, count):
    with TemporaryDirectory() as folder, _opened(folder, url, 1) as watchbill:
        watchbill.apply(*_agents(_WARM_UP, "warm"))
        watchbill.drain()
        watchbill.apply(*_agents(count, "job"))
        start = time.perf_counter()
        watchbill.drain()
        seconds = time.perf_counter() - start
        assert [run.status for run in watchbill.history()] == ["succeeded"] * (_WARM_UP + count)
    return 1000 * seconds / count


def _bare(url, count):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    async def in_a_row():
        agent = Agent(OpenAIChatModel("m", provider=OpenAIProvider(base_url=url, api_key="none")))
        for _ in range(_WARM_UP):
            await agent.run("Report.")
        start = time.perf_counter()
        for _ in range(count):
            await agent.run("Report.")
        return 1000 * (time.perf_counter() - start) / count

    return asyncio.run(in_a_row())


def _in_waves(url, waves):
    memory = []
    with TemporaryDirectory() as folder, _opened(folder, url, AT_ONCE) as watchbill:
        for wave in range(waves):
            watchbill.apply(*_agents(AT_ONCE, f"wave-{wave}"))
            watchbill.drain()
            memory.append(psutil.Process().memory_info().rss / 1e6)
        succeeded = sum(run.status == "succeeded" for run in watchbill.history())
    return memory, waves * AT_ONCE - succeeded
