import asyncio
from concurrent.futures import wait

import pytest

from watchbill.agents.local import DEFAULT_MODEL
from watchbill.agents.resolve import resolve_agent
from watchbill.agents.runners import Runners
from watchbill.agents.turn import Turn
from watchbill.base.cancel import CancelReason, CancelSignal
from watchbill.base.home import Home
from watchbill.base.secrets import Secrets
from watchbill.config import Config

COLOUR = {
    "type": "object",
    "properties": {"colour": {"enum": ["mauve", "teal"]}},
    "required": ["colour"],
    "additionalProperties": False,
}


@pytest.mark.embedded
def test_the_embedded_model_answers_follows_a_schema_and_knows_its_limits(tmp_path):
    agent = resolve_agent(Config())
    runners = Runners(Home(tmp_path))

    async def ask(prompt, **fields):
        turn = Turn(run_id="run-1", agent=agent, prompt=prompt, workspace=tmp_path, **fields)
        await runners.get(agent).prepare(agent)
        return await runners.get(agent).run(turn, Secrets({}, {}), None, CancelSignal())

    async def ask_all():
        try:
            return [
                await ask("Tell a long story.", max_output_tokens=4),
                await ask("Say hello.", output_schema=COLOUR),
                await ask("word " * 20_000),
            ]
        finally:
            await runners.close()

    story, colour, too_long = asyncio.run(ask_all())
    assert (story.failure.code, story.cut_off) == ("output-cut-off", True)
    assert (story.usage.output_tokens, story.usage.cost) == (4, 0)
    assert colour.data in ({"colour": "mauve"}, {"colour": "teal"})
    assert too_long.failure.code == "prompt-too-long"


@pytest.mark.embedded
def test_a_real_local_model_edits_a_file(bench):
    file = bench.workspace / "colour.txt"
    file.write_text("red\n")
    bench.provider = {}
    running = bench.start(
        model=f"local:{DEFAULT_MODEL}",
        prompt='Use edit_file to replace "red" with "blue" in colour.txt.',
        tools=["edit_file"],
        max_output_tokens=80,
    )
    while not (wait([running], timeout=0.1).done or "blue" in file.read_text()):
        pass
    bench.cancel.set(CancelReason.OWNER)  # What it would say next takes long, and proves nothing.
    reply = running.result(60)
    assert file.read_text() == "blue\n", reply
