"""The tools that the built-in runner offers. This module holds only their names."""

from collections.abc import Iterable

REMEMBER = "remember"

BUILTIN_TOOLS = (
    "read_file",
    "list_files",
    "search_files",
    "write_file",
    "edit_file",
    "fetch_url",
    "shell",
    REMEMBER,
)
READING_TOOLS = ("read_file", "list_files", "search_files", "fetch_url", "remember")
"""Those that change nothing in the workspace."""


def split_mcp_name(name: str, servers: Iterable[str]) -> tuple[str, str] | None:
    """The server and the tool that `mcp__SERVER__TOOL` names, if it names one of `servers`."""
    for server in sorted(servers, key=len, reverse=True):
        tool = name.removeprefix(f"mcp__{server}__")
        if tool and tool != name:
            return server, tool
    return None
