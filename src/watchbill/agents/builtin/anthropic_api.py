"""Models that are reached through Anthropic's messages."""

import httpx2
from anthropic import AsyncAnthropic
from anthropic.resources import beta  # noqa: F401  The SDK would load it in the first request.
from pydantic_ai import ModelProfile
from pydantic_ai.models import Model as LibraryModel
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider

from watchbill.agents.builtin.exchange import PLACEHOLDER_KEY
from watchbill.agents.turn import Model


def key_headers(key: str) -> dict[str, str]:
    return {"X-Api-Key": key}


def build(model: Model, base_url: str, http: httpx2.AsyncClient) -> LibraryModel:
    client = AsyncAnthropic(
        base_url=base_url.removesuffix("/v1"),  # The SDK adds it.
        api_key=PLACEHOLDER_KEY,
        http_client=http,
        max_retries=0,
        timeout=None,  # `exchange` sets it.
    )
    profile = ModelProfile()
    if model.json_schema is not None:
        profile["supports_json_schema_output"] = model.json_schema
    provider = AnthropicProvider(anthropic_client=client)
    return AnthropicModel(model.name, provider=provider, profile=profile)
