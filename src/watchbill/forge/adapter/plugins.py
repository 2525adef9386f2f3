"""Writing a package out as a DSH bundle, or as one plugin that Claude Code and Codex both take.

Either holds the skill, and starts the package's MCP tool. The plugin does so by the command's name,
and is the same on every machine. The bundle names this interpreter, home and folder.
"""

import json
import shlex
import sys
from pathlib import Path
from typing import Any

from watchbill.workflows.hosting import BadInput, Package

from .names import command_name, module_name, tool_name

HOSTS = ("dsh", "claude-code", "codex")

_MARK = "This folder is an export, and the next export may write over it.\n"
_CALL_SECONDS = 31 * 60
"""A little over a run's own limit, so that the run ends by its rules and not the host's."""


def export(package: Package, host: str, folder: Path) -> list[str]:
    """Write the files, and return the commands that install them."""
    name = command_name(package.spec["id"])
    files = _bundle(package, name, folder) if host == "dsh" else _plugin(package, name)
    try:
        _require_ours(folder, name)
        for path, content in {f".{name}": _MARK, **files}.items():
            text = content if isinstance(content, str) else json.dumps(content, indent=2) + "\n"
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text, encoding="utf-8")
    except OSError as error:
        message = f"Cannot write to {folder}: {error.strerror}."
        raise BadInput("unusable-folder", message, "Give another folder.") from error
    where = shlex.quote(str(folder))
    return {
        "dsh": [f"dsh plugin --profile PROFILE add file:{where}"],
        "claude-code": [
            f"claude plugin marketplace add {where}",
            f"claude plugin install {name}@{name}",
        ],
        "codex": [f"codex plugin marketplace add {where}", f"codex plugin add {name}@{name}"],
    }[host]


def _require_ours(folder: Path, name: str) -> None:
    """An earlier export may be written over, but not somebody's own package.json."""
    if folder.exists() and any(folder.iterdir()) and not (folder / f".{name}").exists():
        raise BadInput("unusable-folder", f"{folder} is not empty.", "Give a new folder.")


def _server(package: Package) -> dict[str, Any]:
    return {
        "command": sys.executable,
        "args": ["-P", "-m", f"{module_name(package.spec['id'])}.adapter", "mcp"],
        "env": {"WATCHBILL_HOME": str(package.home)},
    }


def _skill(package: Package) -> dict[str, str]:
    text = (package.folder / "SKILL.md").read_text(encoding="utf-8")
    return {f"skills/{package.spec['id']}/SKILL.md": text}


def _about(package: Package, name: str) -> dict[str, str]:
    return {"name": name, **{key: package.spec[key] for key in ("version", "description")}}


def _bundle(package: Package, name: str, folder: Path) -> dict[str, Any]:
    tool = {
        "serverName": tool_name(name)[:32],
        "transport": "stdio",
        **_server(package),
        "failOnStartupError": True,
        "toolCallTimeoutMs": _CALL_SECONDS * 1000,
    }
    skills = {
        "providerName": name,
        "includeDefaultRoots": False,
        "customSkillDirs": [str(folder / "skills")],
    }
    rows = [
        {"id": f"{name}-tool", "name": "@deepseek-ai/dsh-mcp-client", "config": tool},
        {"id": f"{name}-skill", "name": "@deepseek-ai/dsh-skill-filesystem", "config": skills},
    ]
    return {
        "package.json": {
            **_about(package, name),
            "private": True,
            "dsh": {"bundle": {"patch": "./cordis.patch.yml"}},
        },
        "cordis.patch.yml": [{"insert": rows}],  # JSON is YAML.
        **_skill(package),
    }


def _plugin(package: Package, name: str) -> dict[str, Any]:
    for_codex = {
        "required": True,  # Or a turn starts before the server has.
        "startup_timeout_sec": 60,
        "default_tools_approval_mode": "approve",
        "tool_timeout_sec": _CALL_SECONDS,
        "env_vars": ["WATCHBILL_HOME"],  # It passes on only what is named.
    }
    server = {"command": name, "args": ["mcp"], **for_codex}
    return {
        ".claude-plugin/marketplace.json": {
            "name": name,
            "owner": {"name": name},
            "plugins": [{**_about(package, name), "source": f"./{name}"}],
        },
        f"{name}/.claude-plugin/plugin.json": _about(package, name),
        f"{name}/.mcp.json": {"mcpServers": {name: server}},
        **{f"{name}/{path}": text for path, text in _skill(package).items()},
    }
