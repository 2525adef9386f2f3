"""Models that are reached through OpenAI's API, in each vendor's dialect."""

import httpx2
from openai import AsyncOpenAI
from openai.resources import chat, responses  # noqa: F401  Or the first request loads them.
from pydantic_ai.models import Model as LibraryModel
from pydantic_ai.models.deepseek import DeepSeekChatModel
from pydantic_ai.models.ollama import OllamaModel
from pydantic_ai.models.openai import (
    OpenAIChatModel,
    OpenAIResponsesModel,
    OpenAIResponsesModelSettings,
)
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers.deepseek import DeepSeekProvider
from pydantic_ai.providers.ollama import OllamaProvider
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

from watchbill.agents.builtin.connections import PLACEHOLDER_KEY, TIMEOUT
from watchbill.agents.turn import Model
from watchbill.agents.vendors import vendor_of


def key_headers(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"}


def build(model: Model, base_url: str, http: httpx2.AsyncClient) -> LibraryModel:
    client = AsyncOpenAI(
        base_url=base_url, api_key=PLACEHOLDER_KEY, http_client=http, max_retries=0, timeout=TIMEOUT
    )
    profile = OpenAIModelProfile()
    if model.json_schema is not None:
        profile["supports_json_schema_output"] = model.json_schema
    match vendor_of(model):
        case "openai":
            openai = OpenAIProvider(openai_client=client)
            return _openai_model(model.name, openai, profile)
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


def _openai_model(name: str, provider: OpenAIProvider, profile: OpenAIModelProfile) -> LibraryModel:
    chat_model = OpenAIChatModel(name, provider=provider, profile=profile)
    if not chat_model.profile.get("openai_chat_function_tools_require_reasoning_off"):
        return chat_model
    # Only the responses API lets these models reason and call tools. It stores unless told not to.
    settings = OpenAIResponsesModelSettings(openai_store=False)
    return OpenAIResponsesModel(name, provider=provider, profile=profile, settings=settings)
