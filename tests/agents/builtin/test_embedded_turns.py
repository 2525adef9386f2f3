import pytest

from watchbill.agents.local import DEFAULT_MODEL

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
