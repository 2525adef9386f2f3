"""What goes with each request of a turn: tools, settings and the form of output."""

from collections.abc import Iterable
from typing import Any, Literal

from pydantic_ai import ModelProfile, ModelSettings, ToolDefinition
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition

from watchbill.agents.providers.vendors import vendor_of
from watchbill.agents.tools.tool import Tool
from watchbill.agents.turn import Turn


def settings_for(turn: Turn, max_tokens: int) -> ModelSettings:
    settings = ModelSettings(max_tokens=max_tokens)
    vendor = vendor_of(turn.agent.model)
    if turn.agent.model.provider == "local":
        settings["temperature"] = 0
    if turn.agent.thinking is not None:
        settings["thinking"] = turn.agent.thinking
    elif vendor == "deepseek":
        # It reasons unless told not to, which can use up the default limit before it answers.
        settings["thinking"] = False
    if vendor == "ollama" and turn.agent.thinking is False:
        settings["extra_body"] = {"reasoning_effort": "none"}  # The library sends it nothing.
    if vendor in ("anthropic", "bedrock", "openrouter") and turn.tools:
        # Each request repeats the whole conversation, and Claude caches only when asked.
        settings["cache"] = True
    return settings


def parameters_for(
    turn: Turn, tools: Iterable[Tool], profile: ModelProfile
) -> ModelRequestParameters:
    definitions = [
        ToolDefinition(
            name=tool.wire_name,
            description=tool.description,
            parameters_json_schema=tool.parameters,
            strict=False,
        )
        for tool in tools
    ]
    schema = turn.output_schema
    if schema is None or (mode := _output_mode(turn, schema, profile)) == "text":
        return ModelRequestParameters(function_tools=definitions)
    return ModelRequestParameters(
        function_tools=definitions,
        output_mode=mode,
        output_object=OutputObjectDefinition(schema, name="answer"),
        prompted_output_template=False,
    )


def _output_mode(
    turn: Turn, schema: dict[str, Any], profile: ModelProfile
) -> Literal["native", "prompted", "text"]:
    """How much the server can help: it follows the schema, or ensures an object, or neither."""
    model = turn.agent.model
    native = profile.get("supports_json_schema_output", False)
    if model.api in ("anthropic", "bedrock"):
        return "native" if native and _is_closed(schema) else "text"
    vendor = vendor_of(model)
    if turn.tools and vendor not in ("azure", "openai"):
        return "text"  # A server that constrains every token leaves no way to call a tool.
    if vendor in ("azure", "openai", "openrouter", "ollama") and _leaves_keys_open(schema):
        native = False  # The library would forbid the keys that are not listed, which may be all.
    is_object = schema.get("type") == "object"
    if native and (is_object or vendor in ("local", "ollama")):
        return "native"
    return "prompted" if is_object and profile.get("supports_json_object_output") else "text"


def _leaves_keys_open(part: object) -> bool:
    """Whether some object in a schema needs keys that its `properties` do not list."""
    if isinstance(part, list):
        return any(map(_leaves_keys_open, part))
    if not isinstance(part, dict):
        return False
    if part.get("type") == "object" and "additionalProperties" not in part:
        listed, required = part.get("properties"), part.get("required")
        if not isinstance(listed, dict) or not listed:
            return True
        if isinstance(required, list) and any(str(key) not in listed for key in required):
            return True
    return any(map(_leaves_keys_open, part.values()))


def _is_closed(schema: object) -> bool:
    """Whether Anthropic can follow a schema, which it does only if every part is spelt out."""
    if not isinstance(schema, dict) or schema.keys() & {"$ref", "anyOf", "oneOf", "allOf"}:
        return False
    if schema.get("type") == "array":
        return _is_closed(schema.get("items"))
    if schema.get("type") == "object":
        properties = schema.get("properties", {})
        listed = properties and properties.keys() >= set(schema.get("required", ()))
        open_ended = schema.get("additionalProperties") or schema.get("patternProperties")
        return bool(listed) and not open_ended and all(map(_is_closed, properties.values()))
    return isinstance(schema.get("type"), str)
