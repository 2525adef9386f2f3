"""Models that are reached through OpenAI's API, in each vendor's dialect."""

from typing import Any, get_args

import httpx2
from openai import AsyncOpenAI
from openai.resources import chat, responses  # noqa: F401  Or the first request loads it.
from openai.types import ChatModel, ResponsesModel
from pydantic_ai.models import Model as LibraryModel
from pydantic_ai.models.deepseek import DeepSeekChatModel
from pydantic_ai.models.ollama import OllamaModel
from pydantic_ai.models.openai import (
    OpenAIChatModel,
    OpenAIResponsesModel,
    OpenAIResponsesModelSettings,
)
from pydantic_ai.models.openrouter import OpenRouterModel
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers import Provider
from pydantic_ai.providers.azure import AzureProvider
from pydantic_ai.providers.deepseek import DeepSeekProvider
from pydantic_ai.providers.ollama import OllamaProvider
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider
from pydantic_ai.providers.openrouter import OpenRouterProvider

from watchbill.agents.builtin.exchange import PLACEHOLDER_KEY
from watchbill.agents.providers.vendors import vendor_of
from watchbill.agents.turn import Model

_NAMES_FOR_RESPONSES = {name for names in get_args(ResponsesModel) for name in get_args(names)}
_RESPONSES_ONLY = _NAMES_FOR_RESPONSES - set(get_args(ChatModel))
_UNUSED_TAGS = ("<replayed-reasoning>", "</replayed-reasoning>")
"""In place of <think>, which the library would cut out of the middle of an answer or its JSON."""


class _Completions(chat.AsyncCompletions):
    async def create(self, *, messages: Any, extra_body: Any = None, **rest: Any) -> Any:
        """The messages are plain JSON already, which `extra_body` sends as it is.

        The SDK would walk them by their types for each request: half the work of a 50-call run.
        """
        body = {"messages": messages, **(extra_body or {})}
        return await super().create(messages=[], extra_body=body, **rest)


def key_headers(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"}


def build(model: Model, base_url: str, http: httpx2.AsyncClient) -> LibraryModel:
    client = AsyncOpenAI(
        base_url=base_url,
        api_key=PLACEHOLDER_KEY,
        http_client=http,
        max_retries=0,
        timeout=None,  # `exchange` sets it.
    )
    client.chat.completions = _Completions(client)  # type: ignore[misc]  # A cached_property.
    profile = OpenAIModelProfile(
        thinking_tags=_UNUSED_TAGS,
        # Or half a reply would pass for a whole one.
        openai_chat_streaming_requires_finish_reason=True,
        # Each of these changes nothing for a server that behaves as OpenAI's does.
        openai_chat_streaming_repeats_usage_totals=True,
        openai_chat_completion_tokens_omit_reasoning=True,
    )
    if model.json_schema is not None:
        profile["supports_json_schema_output"] = model.json_schema
    match vendor_of(model):
        case "openai":
            openai = OpenAIProvider(openai_client=client)
            return _openai_model(model.name, openai, profile)
        case "azure":
            # Its v1 API takes the plain client, which the provider itself builds for it.
            azure = AzureProvider(openai_client=client)  # type: ignore[call-overload]
            return _openai_model(model.name, azure, profile)
        case "openrouter":
            openrouter = OpenRouterProvider(openai_client=client)
            return OpenRouterModel(model.name, provider=openrouter, profile=profile)
        case "deepseek":
            deepseek = DeepSeekProvider(openai_client=client)
            return DeepSeekChatModel(model.name, provider=deepseek, profile=profile)
        case "ollama":
            ollama = OllamaProvider(openai_client=client)
            return OllamaModel(model.name, provider=ollama, profile=profile)
    # An unknown server gets the oldest form of everything. Some ignore `max_completion_tokens`,
    # which would leave the output without a limit.
    profile["json_schema_transformer"] = None
    profile["supports_json_object_output"] = False
    profile["openai_chat_supports_max_completion_tokens"] = False
    profile["openai_supports_strict_tool_definition"] = False
    provider = OpenAICompatibleProvider(model.provider, openai_client=client)
    return OpenAIChatModel(model.name, provider=provider, profile=profile)


def _openai_model(
    name: str, provider: Provider[AsyncOpenAI], profile: OpenAIModelProfile
) -> LibraryModel:
    chat_model = OpenAIChatModel(name, provider=provider, profile=profile)
    reasons_or_calls = chat_model.profile.get("openai_chat_function_tools_require_reasoning_off")
    if not (reasons_or_calls or name in _RESPONSES_ONLY or "-codex" in name):
        return chat_model
    settings = OpenAIResponsesModelSettings(openai_store=False)  # It stores unless told not to.
    return OpenAIResponsesModel(name, provider=provider, profile=profile, settings=settings)
