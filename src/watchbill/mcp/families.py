"""The families of tools, of which `watchbill mcp --tools` picks."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from watchbill.base.errors import BadInput, suggest
from watchbill.mcp.tool import Tool

_MODULES = {
    "automations": "watchbill.mcp.automation_tools",
    "forge": "watchbill.mcp.forge_tools",
    "runbooks": "watchbill.mcp.runbook_tools",
}
"""Each module has a sequence called `TOOLS`."""


def choose(typed: Sequence[str]) -> list[Tool[Any]]:
    """The tools of these families, or of all when none is named."""
    names = " ".join(typed).replace(",", " ").lower().split()
    for name in names:
        if name not in _MODULES:
            message = f"--tools: there is no family {name[:40]!r}."
            raise BadInput("unknown-tool-family", message, suggest(name, _MODULES))
    chosen = [module for name, module in _MODULES.items() if name in names or not names]
    return [tool for module in chosen for tool in import_module(module).TOOLS]
