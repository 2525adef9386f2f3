"""Claude Code: one `--print` run that loads nobody's settings, hooks, plugins or memory."""

import json

from watchbill.agents.hosts.launch import (
    CONTEXT_TOKENS,
    PASS_HEADER,
    PATIENCE_SECONDS,
    PLACEHOLDER_KEY,
    SERVER_NAME,
    Launch,
    Stage,
    login_environment,
)
from watchbill.agents.hosts.wires import Wire, messages
from watchbill.agents.turn import Agent

_PATIENCE_MS = str(PATIENCE_SECONDS * 1000)
_ENVIRONMENT = {
    "API_TIMEOUT_MS": _PATIENCE_MS,
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",  # Or `@path` in a prompt reads a file, with no call.
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    "CLAUDE_CODE_DISABLE_CLAUDE_MDS": "1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_MAX_CONTEXT_TOKENS": str(CONTEXT_TOKENS),
    "CLAUDE_CODE_MAX_RETRIES": "0",
    "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT": _PATIENCE_MS,
    "CLAUDE_ENABLE_STREAM_WATCHDOG": "0",
    "CLAUDE_STREAM_IDLE_TIMEOUT_MS": _PATIENCE_MS,
    "DISABLE_AUTOUPDATER": "1",
    "DISABLE_COMPACT": "1",
    "ENABLE_TOOL_SEARCH": "false",
    "MCP_CONNECTION_NONBLOCKING": "false",
    "MCP_TOOL_TIMEOUT": _PATIENCE_MS,
}
_OTHER_ROUTES = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_UNIX_SOCKET",
    *(f"CLAUDE_CODE_USE_{cloud}" for cloud in ("BEDROCK", "FOUNDRY", "MANTLE", "VERTEX")),
)


def default_program(agent: Agent) -> str:
    return "claude"


def wire_for(agent: Agent) -> Wire:
    return messages


async def launch(stage: Stage) -> Launch:
    turn = stage.turn
    argv = [
        stage.program,
        "--print",
        f"--model={turn.agent.model.name}",
        "--restricted",  # It also confines the file tools to the workspace.
        "--setting-sources=",
        "--strict-mcp-config",
        "--disable-slash-commands",
        "--no-session-persistence",
        "--permission-mode=dontAsk",
        f"--tools={','.join(stage.host_tools)}",
        f"--allowedTools={','.join([*stage.host_tools, f'mcp__{SERVER_NAME}'])}",
    ]
    if stage.uses_mcp:
        server = {"type": "http", "url": stage.relay.mcp_url, "headers": stage.relay.headers}
        servers = stage.folder / "mcp.json"
        servers.write_text(json.dumps({"mcpServers": {SERVER_NAME: server}}))
        argv.append(f"--mcp-config={servers}")
    env = {
        **_ENVIRONMENT,
        **_identity(stage),
        "ANTHROPIC_BASE_URL": stage.relay.origin,
        "ANTHROPIC_CUSTOM_HEADERS": f"{PASS_HEADER}: {stage.relay.password}",
        "CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(turn.max_output_tokens),
    }
    if stage.is_confined:
        env["CLAUDE_CODE_TMPDIR"] = str(stage.folder)  # It would use /tmp, whatever TMPDIR says.
    if not turn.agent.thinking:
        env["MAX_THINKING_TOKENS"] = "0"
    # The `env` in ~/.claude.json outranks the environment, and could lead it past the relay.
    settings = stage.folder / "settings.json"
    settings.write_text(json.dumps({"env": dict.fromkeys(_OTHER_ROUTES, "") | env}))
    argv.append(f"--settings={settings}")
    # Even with its commands disabled, it takes a prompt that begins with a slash for one.
    return Launch(argv, env, "Task: " if turn.prompt.lstrip().startswith("/") else "")


def _identity(stage: Stage) -> dict[str, str]:
    if stage.holds_login:
        return login_environment("CLAUDE_CONFIG_DIR")
    # It words its requests to suit the kind of secret. The relay puts the real one in.
    variable = "CLAUDE_CODE_OAUTH_TOKEN" if stage.turn.agent.login else "ANTHROPIC_API_KEY"
    return {"CLAUDE_CONFIG_DIR": str(stage.folder / "claude"), variable: PLACEHOLDER_KEY}
