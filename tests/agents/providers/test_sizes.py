from pydantic_ai.models import known_model_names
from pydantic_ai.profiles.anthropic import anthropic_model_profile

from watchbill.agents.providers.sizes import reply_tokens
from watchbill.agents.resolve import resolve_agent
from watchbill.config import Config


def test_the_reply_sizes_of_claude_are_those_that_the_library_knows():
    known = {
        name: size
        for name in known_model_names()
        if name.startswith("anthropic:")
        and (size := anthropic_model_profile(name.split(":")[1]).get("anthropic_max_output_tokens"))
    }

    ours = {name: reply_tokens(resolve_agent(Config(), model=name).model) for name in known}

    assert known
    assert ours == known
