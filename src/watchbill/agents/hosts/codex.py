"""Codex: one `exec` run without the user's configuration.

Its newer models call tools from JavaScript, where the relay cannot count them. So it gets a copy of
its own catalog of models in which every model calls tools directly.
"""

import json
from pathlib import Path

from watchbill.agents.hosts.launch import (
    CHECK_VERSION,
    CONTEXT_TOKENS,
    PASS_HEADER,
    PATIENCE_SECONDS,
    SERVER_NAME,
    Launch,
    Stage,
    login_environment,
)
from watchbill.agents.hosts.wires import Json, Wire, responses
from watchbill.agents.turn import Agent
from watchbill.base.failures import Failed, FailureClass, Phase

_PASS_VARIABLE = "WATCHBILL_RELAY_PASS"
_MAX_CATALOG_BYTES = 32 * 1024 * 1024

_DIRECT = {
    "tool_mode": "direct",
    "supports_search_tool": False,
    "multi_agent_version": None,
    "experimental_supported_tools": [],
    "max_context_window": CONTEXT_TOKENS,
}
_FEATURES_OFF = (
    *("apps", "plugins", "hooks", "goals", "memories", "multi_agent", "image_generation"),
    *("daemon_auto_start", "enable_request_compression", "unbounded_connection_retries"),
    "shell_snapshot",  # It would bring in the keys that a shell's profile exports.
)
_SETTINGS: Json = {
    "allow_login_shell": False,
    "analytics.enabled": False,
    "approval_policy": "never",
    "check_for_update_on_startup": False,
    "model_context_window": CONTEXT_TOKENS,
    "model_provider": SERVER_NAME,
    "project_doc_max_bytes": 0,
    "shell_environment_policy.exclude": [_PASS_VARIABLE],
    "skills.bundled.enabled": False,
    "skills.include_instructions": False,
    "web_search": "disabled",
    **{f"features.{feature}": False for feature in _FEATURES_OFF},
}


def default_program(agent: Agent) -> str:
    return "codex"


def wire_for(agent: Agent) -> Wire:
    return responses


async def launch(stage: Stage) -> Launch:
    agent = stage.turn.agent
    private = {"CODEX_HOME": str(stage.folder)}
    settings = {
        **_SETTINGS,
        **_relay_settings(stage),
        "model_catalog_json": str(await _write_catalog(stage, private)),
    }
    if agent.thinking is not None:
        settings["model_reasoning_effort"] = "high" if agent.thinking else "low"
    argv = [
        stage.program,
        "exec",
        f"--model={agent.model.name}",
        f"--sandbox={'danger-full-access' if stage.is_confined else 'workspace-write'}",
        "--ephemeral",
        "--ignore-user-config",
        "--ignore-rules",
        "--skip-git-repo-check",
        # These values are written alike in JSON and in TOML.
        *(f"--config={key}={json.dumps(v, ensure_ascii=False)}" for key, v in settings.items()),
        "-",
    ]
    home = login_environment("CODEX_HOME") if stage.holds_login else private
    # An outermost bash may read ~/.bashrc even for one command, and with it the keys there.
    return Launch(argv, {**home, "SHLVL": "2", _PASS_VARIABLE: stage.relay.password})


def _relay_settings(stage: Stage) -> Json:
    password = {f"env_http_headers.{PASS_HEADER}": _PASS_VARIABLE}
    provider = {
        "name": "Watchbill",
        "base_url": stage.relay.base_url,
        "requires_openai_auth": stage.holds_login,
        "request_max_retries": 0,
        "stream_max_retries": 0,
        "stream_idle_timeout_ms": PATIENCE_SECONDS * 1000,
    }
    server = {
        "url": stage.relay.mcp_url,
        "required": True,
        "default_tools_approval_mode": "approve",
        "tool_timeout_sec": PATIENCE_SECONDS,
    }
    tables = {"model_providers": provider | password}
    if stage.uses_mcp:
        tables["mcp_servers"] = server | password
    return {
        f"{name}.{SERVER_NAME}.{key}": value
        for name, table in tables.items()
        for key, value in table.items()
    }


async def _write_catalog(stage: Stage, env: dict[str, str]) -> Path:
    listed = await stage.sandbox.run(
        [stage.program, "debug", "models", "--bundled"],
        rules=stage.installation,
        run_id=stage.turn.run_id,
        env=env,
        max_bytes=_MAX_CATALOG_BYTES,
    )
    try:
        models = [model | _DIRECT for model in json.loads(listed.stdout)["models"]]
    except (ValueError, LookupError, TypeError) as error:
        message = f"Codex did not list its models. {listed.stderr[-1000:]}".strip()
        raise Failed(
            FailureClass.CONFIGURATION, Phase.SETUP, "host-not-started", message, CHECK_VERSION
        ) from error
    catalog = stage.folder / "models.json"
    catalog.write_text(json.dumps({"models": models}))
    return catalog
