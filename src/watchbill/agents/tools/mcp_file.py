"""Reading the `.mcp.json` that other agent programs use.

Only the servers that a job draws on are checked, so one that Watchbill cannot start is no obstacle.
A secret that the file spells out in `env` or `headers` stays there: the definition has a pointer to
the file, and the value is read again at each start.
"""

import json
from pathlib import Path
from typing import Any

from watchbill.agents.tools.mcp_variables import is_written_secret, require_no_secrets
from watchbill.base.errors import BadInput
from watchbill.base.secrets import Secrets
from watchbill.base.userfiles import Source, is_too_deep, read_text, remedy_for_line
from watchbill.config.agents import McpServer

_POINTER = "${file:"
_TABLES = ("env", "headers")
_UNSUPPORTED = {
    "headersHelper": "Write the headers in headers, with ${NAME} for a secret.",
    "oauth": "Nobody is there to log in. Give a token in headers, as ${NAME}.",
    "envFile": "Put its variables in secrets.env, and name them in env as ${NAME}.",
}


class McpFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        data = _parse(path)
        # VS Code has its own key, and a plugin's file may have none.
        keys = (key for key in data if key.lower() in ("mcpservers", "servers"))
        self._entries = next((data[key] for key in keys), data)
        if not isinstance(self._entries, dict):
            raise _invalid(f"{path} has no object of servers.")

    @property
    def names(self) -> list[str]:
        return list(self._entries)

    def server(self, name: str) -> McpServer:
        """As a definition may store it."""
        written = self._as_written(name)
        pointers = {
            table: {
                key: f"{_POINTER}{self._path}}}" if is_written_secret(key, text) else text
                for key, text in values.items()
            }
            for table in _TABLES
            if (values := getattr(written, table))
        }
        server = written.but(**pointers)
        require_no_secrets(name, server)
        return server

    def disabled_tools(self, name: str) -> set[str]:
        """By the names that a job knows them by."""
        listed = self._entry(name).get("disabledtools") or []
        if not (isinstance(listed, list) and all(isinstance(each, str) for each in listed)):
            message = f"{self._path}: disabledTools of the server {name!r} is not a list of names."
            raise BadInput("invalid-input", message, 'Write it as: ["delete_file"]')
        return {f"mcp__{name}__{each.strip()}" for each in listed}

    def secret(self, name: str, table: str, key: str) -> str:
        value: str | None = (getattr(self._as_written(name), table) or {}).get(key)
        if value is None:
            raise BadInput("missing-variable", f"{self._path} no longer has {key}.", "Apply again.")
        return value

    def _entry(self, name: str) -> dict[str, Any]:
        if not isinstance(entry := self._entries.get(name), dict):
            raise _invalid(f"{self._path}: the server {name!r} is not an object.")
        return {key.strip().lower(): value for key, value in entry.items()}

    def _as_written(self, name: str) -> McpServer:
        entry, where = self._entry(name), f"{self._path}: the server {name!r}"
        if entry.get("disabled") is True or entry.get("enabled") is False:
            raise BadInput("invalid-input", f"{where} is disabled.", "Enable it there.")
        for key, remedy in _UNSUPPORTED.items():
            if entry.get(key.lower()):
                raise BadInput("invalid-input", f"{where} needs {key}.", remedy)
        known = {key: entry[key] for key in McpServer.model_fields if entry.get(key) is not None}
        text = json.dumps(known)
        if "${input:" in text:
            remedy = "Put it in secrets.env as NAME=value, and write ${NAME} in its place."
            raise BadInput("invalid-input", f"{where} asks a person for input.", remedy)
        folder = json.dumps(str(self._path.parent))[1:-1]
        settings = json.loads(text.replace("${CLAUDE_PLUGIN_ROOT}", folder))
        return Source(where).validate(McpServer, settings)


def with_secrets(name: str, server: McpServer, secrets: Secrets) -> McpServer:
    """With each value that was left in its file, which `secrets` hides from now on."""

    def read(table: str, key: str, text: str) -> str:
        if not text.startswith(_POINTER):
            return text
        value = McpFile(Path(text[len(_POINTER) : -1])).secret(name, table, key)
        secrets.hide(f"{name}.{key}", value.rpartition(" ")[2])  # Without a "Bearer".
        return value

    return server.but(
        **{
            table: {key: read(table, key, text) for key, text in values.items()}
            for table in _TABLES
            if (values := getattr(server, table))
        }
    )


def _parse(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        data = json.loads(text)
    except json.JSONDecodeError as error:
        message = f"{path}:{error.lineno}: This is not valid JSON: {error.msg}."
        remedy = "Fix that line. JSON has no comments, and no comma before a closing bracket."
        slip = remedy_for_line(text, error.lineno)
        raise BadInput("invalid-json", message, slip or remedy) from None
    except (RecursionError, ValueError):
        raise _invalid(f"{path} is nested too deeply, or has too long a number.") from None
    if is_too_deep(data):
        raise _invalid(f"{path} is nested too deeply.")
    if not isinstance(data, dict):
        raise _invalid(f"{path} is not a JSON object.")
    return data


def _invalid(message: str) -> BadInput:
    remedy = 'Write it as: {"mcpServers": {"git": {"command": "uvx", "args": ["mcp-server-git"]}}}'
    return BadInput("invalid-input", message, remedy)
