"""What every host is given. Each path is absolute, since a host passes on little of its own."""

import json
import os
import shlex
import sys
from collections.abc import Mapping
from importlib import metadata, resources
from typing import Any

from watchbill.base.errors import Refused
from watchbill.install.hosts.installation import Installation

NAME = "watchbill"
ABOUT = "Automations, runbooks and workflows that only the owner can approve."
GUARD_SECONDS = 60
CALL_SECONDS = 24 * 60 * 60
"""Checks and trials end by Watchbill's deadlines, which a host's own must not cut short."""

Files = Mapping[str, str]
"""Text by relative path."""

_HOOK = "watchbill-hook"
_EVENTS: Mapping[str, Mapping[str, object]] = {
    "PreToolUse": {"onFailure": "block"},  # Otherwise a call runs when its hook crashes.
    "UserPromptSubmit": {},
    "SessionStart": {},
    "SessionEnd": {"timeout": 3},  # Codex allows no more.
    "Stop": {},
    "SubagentStart": {},
    "SubagentStop": {},
}
HOOK_COUNT = len(_EVENTS)


def as_json(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"


def about() -> dict[str, str]:
    return {"name": NAME, "version": metadata.version(NAME), "description": ABOUT}


def guard_command(installation: Installation) -> list[str]:
    for file in metadata.files(NAME) or ():
        if file.name == _HOOK:
            program = os.path.normpath(file.locate())
            return [program, installation.host, "--home", str(installation.home)]
    message = f"{_HOOK} was not installed with this copy of Watchbill."
    raise Refused("missing-hook", message, "Install Watchbill with pip, and run this again.")


def servers(installation: Installation) -> dict[str, dict[str, Any]]:
    """Each MCP server by name. It takes the folder that it starts in for its workspace."""
    from watchbill.forge.adapter.names import command_name, module_name

    own = [NAME, "mcp", *(f"--tools={family}" for family in installation.families)]
    modules = {NAME: own}
    for package in installation.packages:
        modules[command_name(package)] = [f"{module_name(package)}.adapter", "mcp"]
    return {
        name: {
            "command": sys.executable,
            # Without -P, a file in the workspace could stand in for a module.
            "args": ["-P", "-m", *module, f"--preset={installation.preset}"],
            "env": {"WATCHBILL_HOME": str(installation.home)},
        }
        for name, module in modules.items()
    }


def skills(installation: Installation) -> Files:
    from watchbill.forge import authoring
    from watchbill.forge.adapter.names import command_name
    from watchbill.workflows.programs import packages

    texts = {}
    for package in installation.packages:
        skill = packages.find(package).folder / "SKILL.md"
        texts[command_name(package)] = skill.read_text("utf-8")
    if installation.offers("runbooks"):
        runbooks = resources.files("watchbill.runbooks")
        texts["runbook"] = runbooks.joinpath("skills/runbook/SKILL.md").read_text("utf-8")
    if installation.offers("forge"):
        texts[authoring.SKILL_NAME] = authoring.authoring_skill()
    return {f"skills/{name}/SKILL.md": text for name, text in texts.items()}


def plugin(installation: Installation, server_settings: Mapping[str, object]) -> Files:
    """A plugin in the layout that Claude Code and Codex share."""
    command = shlex.join(guard_command(installation))
    hook = {"type": "command", "command": command, "timeout": GUARD_SECONDS}
    hooks = {event: [{"hooks": [{**hook, **more}]}] for event, more in _EVENTS.items()}
    started = {name: {**each, **server_settings} for name, each in servers(installation).items()}
    return {
        ".claude-plugin/plugin.json": as_json(about()),
        ".mcp.json": as_json({"mcpServers": started}),
        "hooks/hooks.json": as_json({"hooks": hooks}),
        **skills(installation),
    }
