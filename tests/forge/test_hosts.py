"""An exported package, installed in each pinned host by the commands that the export prints."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.forge.driver import notes
from tests.forge.environment import Environment
from tests.support.hosts import CLAUDE_CODE, CODEX, DSH
from tests.support.model_server import ModelServer, call, say

pytestmark = pytest.mark.hosts

PROMPT = "List the actions."


def claude_code(url, account):
    env = {
        "ANTHROPIC_BASE_URL": url.removesuffix("/v1"),
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "ENABLE_TOOL_SEARCH": "false",
    }
    tool = "mcp__plugin_wb-action-items_wb-action-items__action_items"
    return env, ["-p", PROMPT, "--allowedTools", tool]


def codex(url, account):
    (account / ".codex").mkdir()
    (account / ".codex" / "config.toml").write_text(
        'model = "m"\nmodel_provider = "lab"\ncheck_for_update_on_startup = false\n'
        "analytics.enabled = false\n"
        f'[model_providers.lab]\nname = "lab"\nbase_url = "{url}"\n'
    )
    return {}, ["exec", "--skip-git-repo-check", PROMPT]


def dsh(url, account):
    provider = {"api": "openai-completions", "baseURL": url, "apiKeyEnv": "LAB_KEY"}
    provider["models"] = [{"id": "m", "contextWindow": 100_000, "maxTokens": 1000}]
    rows = [
        {"id": "llm-pi-ai", "config": {"providers": {"lab": provider}}},
        {"id": "agent-default-model", "config": {"provider": "lab", "model": "m"}},
        {"id": "session-title-llm", "disabled": True},
    ]
    (account / "lab.json").write_text(json.dumps(rows))
    env = {"DSH_HOME": str(account / "dsh"), "DSH_TELEMETRY_DISABLED": "1", "LAB_KEY": "dummy"}
    return env, ["--profile", "headless", "--patch", account / "lab.json", PROMPT]


def use_the_tool(request):
    tools = [name for name in request.tool_names if name.endswith("action_items")]
    if any("run_id" in result for result in request.tool_results) or len(request.tool_results) > 3:
        return say("Done.")
    # Claude Code starts its turn while a server is still starting.
    return call((tools[0], {"materials": ["new.md"]}) if tools else ("WaitForMcpServers", {}))


@pytest.mark.parametrize(
    ("host", "set_up"),
    [(CLAUDE_CODE, claude_code), (CODEX, codex), (DSH, dsh)],
    ids=["claude-code", "codex", "dsh"],
)
def test_a_host_sees_the_skill_and_gets_the_tools_result(forge, account, tmp_path, host, set_up):
    ref = forge.validate("action-items")
    report = forge.package(ref, forge.trials(ref, notes("Ana will go."), notes("Ben will stay.")))
    new = Environment(tmp_path / "venv")
    new.install(report["wheel"])
    steps = new.json(report["command"], "export", host.runner, tmp_path / "plugin")["install"]
    Path("new.md").write_text("Cy will test today.")

    with ModelServer() as brain:
        brain.script(use_the_tool)
        env, turn = set_up(brain.url, account)
        env |= {name: os.environ[name] for name in ("HOME", "WATCHBILL_HOME")}
        env["PATH"] = f"{new.bin}{os.pathsep}{os.environ['PATH']}"
        commands = [*(shlex.split(step)[1:] for step in steps), turn]
        if host is DSH:  # Its installer needs pnpm, so the bundle's patch is laid on directly.
            commands = [["--patch", tmp_path / "plugin" / "cordis.patch.yml", *turn]]
        for arguments in commands:
            subprocess.run([host.program, *arguments], env=env, input=b"", timeout=120, check=True)

    assert re.search("[: `]action-items[:`]", brain.requests[0].text)
    assert "Cy will test today." in brain.requests[-1].tool_results[-1]
