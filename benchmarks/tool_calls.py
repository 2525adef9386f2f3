"""An agent that reads one file after another, against an instant model in another process."""

import asyncio
import statistics
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.contestants.with_watchbill import opened
from benchmarks.trials import Row, isolated, seconds
from tests.support.model_server import ModelServer, asked_in, call, say

LINE = "Each file has this one line.\n"


def tool_calls(size):
    lengths = {size(10): size(5), size(50): size(5), size(500): 1}
    with ModelServer() as server, TemporaryDirectory() as workspace:
        for number in range(max(lengths)):
            Path(workspace, f"{number}.txt").write_text(LINE)
        server.script(partial(_next_step, server))
        trials = [(each, server.url, workspace, [*lengths.items()]) for each in (_ours, _bare)]
        ours, bare = (isolated(*trial) for trial in trials)
    for calls, own, peer in zip(lengths, ours, bare, strict=True):
        beside = {"bare pydantic-ai": 1000 * peer / calls}
        yield Row(f"A tool call in a run of {calls}", 1000 * own / calls, "{:.1f} ms", beside)


def _next_step(server, request):
    """The prompt is the number of calls to make."""
    server.requests.clear()
    results = request.tool_results
    assert not results or LINE.strip() in results[-1]
    if len(results) == int(asked_in(request.prompt)):
        return say("Done.")
    return call(("read_file", {"path": f"{len(results)}.txt"}))


def _medians(run, lengths):
    run(2)
    return [statistics.median(seconds(run, calls) for _ in range(n)) for calls, n in lengths]


def _ours(url, workspace, lengths):
    def run(calls):
        job = {"id": "job", "prompt": str(calls), "model": "lab:m", "budget": "shared"}
        job |= {"workspace": workspace, "tools": ["read_file"], "limits": {"max_tool_calls": 1000}}
        ended = watchbill.run(job)
        assert (ended.output, len(ended.tool_calls)) == ("Done.", calls), ended.diagnostic

    provider = f'[providers.lab]\nbase_url = "{url}"'
    with TemporaryDirectory() as home, opened(Path(home), repr, more=provider) as watchbill:
        return _medians(run, lengths)


def _bare(url, workspace, lengths):
    from pydantic_ai import Agent, UsageLimits
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    def read_file(path: str) -> str:
        return Path(workspace, path).read_text()

    def run(calls):
        running = agent.run(str(calls), usage_limits=UsageLimits(request_limit=None))
        assert loop.run(running).output == "Done."

    model = OpenAIChatModel("m", provider=OpenAIProvider(base_url=url, api_key="none"))
    agent = Agent(model, tools=[read_file])
    with asyncio.Runner() as loop:
        return _medians(run, lengths)
