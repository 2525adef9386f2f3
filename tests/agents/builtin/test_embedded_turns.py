from concurrent.futures import wait

import pytest

from watchbill.agents.local import DEFAULT_MODEL
from watchbill.base.cancel import CancelReason

COLOUR = {
    "type": "object",
    "properties": {"colour": {"enum": ["mauve", "teal"]}},
    "required": ["colour"],
    "additionalProperties": False,
}


@pytest.mark.embedded
def test_the_embedded_model_answers_follows_a_schema_and_knows_its_limits(bench):
    bench.model, bench.provider = f"local:{DEFAULT_MODEL}", {}
    story = bench.start(prompt="Tell a long story.", max_output_tokens=4).result()
    colour = bench.start(prompt="Say hello.", output_schema=COLOUR).result()
    too_long = bench.start(prompt="word " * 20_000).result()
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
