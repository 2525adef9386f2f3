"""DeepSeek Harness: its `headless` profile, in a home of its own, with one patch laid over it."""

import json
from collections.abc import Iterator

from watchbill.agents.hosts.launch import (
    CONTEXT_TOKENS,
    PATIENCE_SECONDS,
    PLACEHOLDER_KEY,
    SERVER_NAME,
    Launch,
    Stage,
    no_program,
)
from watchbill.agents.hosts.wires import Json, Wire, chat, messages, responses
from watchbill.agents.providers.vendors import vendor_of
from watchbill.agents.turn import Agent
from watchbill.config.agents import Api

_KEY_VARIABLE = "WATCHBILL_RELAY_KEY"
_APIS = {
    chat.PATH: "openai-completions",
    responses.PATH: "openai-responses",
    messages.PATH: "anthropic-messages",
}

_NEVER = (
    # These ask a model on their own, or tell DeepSeek about the machine.
    *("llm-retry", "session-title-llm", "compaction-basic", "command-compact", "goal-round-driver"),
    *("session-log-deepseek", "plugin-package-inventory-deepseek"),
    # These bring in instructions that the owner did not approve.
    *("agent-instructions", "skill-filesystem", "tool-skill"),
    # The system prompt would go on describing these tools.
    *("tool-goal", "tool-web", "tool-workflow", "tool-subagent", "tool-subagent-fork"),
    *("tool-subagent-control", "tool-subagent-list-agents", "mcp-resources"),
)
_ROWS_OF_TOOLS = {
    "tool-bash": {"bash"},
    "tool-fs": {"read", "write", "edit"},
    "tool-fs-search": {"glob", "grep"},
    "tool-jobs": {"job_list", "job_output", "job_kill"},
}


def default_program(agent: Agent) -> str:
    try:
        from deepseek_harness_runtime import bundled_runtime_path

        return str(bundled_runtime_path())
    except (ImportError, FileNotFoundError) as error:
        how = 'Install Watchbill again with the dsh extra. In a clone, run pip install ".[dsh]"'
        raise no_program(agent, "The 'dsh' extra is not installed.", how) from error


def wire_for(agent: Agent) -> Wire:
    if agent.model.api == Api.ANTHROPIC:
        return messages
    return responses if vendor_of(agent.model) == "openai" else chat


async def launch(stage: Stage) -> Launch:
    patch = stage.folder / "patch.json"
    patch.write_text(json.dumps(list(_rows(stage))))
    env = {
        "DSH_HOME": str(stage.folder / "dsh"),
        "DSH_PERMISSION_MODE": "danger-full-access" if stage.is_confined else "workspace-write",
        "DSH_TELEMETRY_DISABLED": "1",
        _KEY_VARIABLE: PLACEHOLDER_KEY,
    }
    return Launch([stage.program, "--profile", "headless", "--patch", str(patch), "-"], env)


def _rows(stage: Stage) -> Iterator[Json]:
    model = stage.turn.agent.model
    yield {"id": "llm-pi-ai", "config": {"providers": {SERVER_NAME: _provider(stage)}}}
    yield {"id": "agent-default-model", "config": {"provider": SERVER_NAME, "model": model.name}}
    unused = [row for row, tools in _ROWS_OF_TOOLS.items() if tools.isdisjoint(stage.host_tools)]
    for row in (*_NEVER, *unused):
        yield {"id": row, "disabled": True}
    if "read" not in stage.host_tools:
        # It demands that a file be read by `read` before it is changed.
        yield {"id": "fs-observation-policy", "disabled": True}
    if stage.uses_mcp:
        server = {
            "serverName": SERVER_NAME,
            "transport": "streamable-http",
            "url": stage.relay.mcp_url,
            "headers": stage.relay.headers,
            "toolCallTimeoutMs": PATIENCE_SECONDS * 1000,
            "failOnStartupError": True,
        }
        client = {"id": SERVER_NAME, "name": "@deepseek-ai/dsh-mcp-client", "config": server}
        yield {"insert": [client]}


def _provider(stage: Stage) -> Json:
    agent = stage.turn.agent
    wire = wire_for(agent)
    model: Json = {
        "id": agent.model.name,
        "contextWindow": CONTEXT_TOKENS,
        "maxTokens": stage.turn.max_output_tokens,
    }
    provider: Json = {
        "api": _APIS[wire.PATH],
        "baseURL": stage.relay.origin if wire is messages else stage.relay.base_url,
        "apiKeyEnv": _KEY_VARIABLE,
        "headers": stage.relay.headers,
        "timeoutMs": PATIENCE_SECONDS * 1000,
        "streamIdleTimeoutMs": PATIENCE_SECONDS * 1000,
        "models": [model],
    }
    is_deepseek = wire is chat and vendor_of(agent.model) == "deepseek"
    on_azure = vendor_of(agent.model) == "azure"  # Its reasoning models refuse `max_tokens`.
    if wire is chat:
        # The oldest form of everything, since the relay's address hides whose server this is.
        provider["compat"] = {
            "supportsDeveloperRole": False,
            "supportsStore": False,
            "maxTokensField": "max_completion_tokens" if on_azure else "max_tokens",
        }
    if is_deepseek:
        provider["compat"]["thinkingFormat"] = "deepseek"
        provider["compat"]["requiresReasoningContentOnAssistantMessages"] = True
    if is_deepseek or agent.thinking is not None:
        model["reasoningEfforts"] = {"off": None, "high": "high"}
        provider["reasoning"] = "high" if agent.thinking else "off"
    return provider
