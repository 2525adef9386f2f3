"""Where an MCP server starts when the agent works in a worktree or a copy.

A server runs outside the sandbox, so it must load nothing from there. One that would starts in the
owner's own folder. A folder among its arguments, as in `npx server-filesystem .`, is what it works
on, and still leads to the agent's.
"""

import os
import re
from pathlib import Path

from watchbill.agents.tools.mcp_variables import with_workspace
from watchbill.config.agents import McpServer
from watchbill.sandbox import loaded_outside

_SAYS_WHERE_CODE_IS = re.compile(r".*(PATH|LIB)|NODE_OPTIONS|BASH_ENV|LD_PRELOAD")
_OPTIONS_FOR_CODE = (
    *("--directory", "--project", "--prefix", "--from", "--with", "--with-editable", "--package"),
    *("--require", "--import", "--cwd", "-C", "-I", "-p", "-r"),
)


def kept_apart(server: McpServer, owners: Path, agents: Path) -> McpServer:
    """`owners` is the workspace, and `agents` what stands for it."""
    if server.command is None or not _loads_from_there(server, owners, agents):
        return server
    start = with_workspace(server.cwd or ".", agents)
    words = [server.command, *server.args]
    for place, word in enumerate(words):
        folder = Path(agents, start, with_workspace(word, agents))
        is_path = word.startswith((".", "$")) and os.path.isdir(folder)  # noqa: PTH112
        is_data = is_path and not _is_code(words[:place])
        words[place] = os.path.normpath(folder) if is_data else with_workspace(word, owners)
    env = {
        name: with_workspace(text, owners) if _SAYS_WHERE_CODE_IS.fullmatch(name) else text
        for name, text in (server.env or {}).items()
    }
    cwd = with_workspace(server.cwd or ".", owners)
    return server.but(
        command=words[0],
        args=tuple(words[1:]),
        cwd=cwd if cwd.startswith(("~", "$")) else str(owners / cwd),
        env={"WATCHBILL_WORKSPACE": str(agents), **env},
    )


def _loads_from_there(server: McpServer, owners: Path, agents: Path) -> bool:
    """Both are looked at, since the agent can remove a script and the owner may not have one."""
    for name, text in (server.env or {}).items():
        is_here = re.search(r"(^|[:= ])(\.|\w+(/|:|$))", with_workspace(text, Path()))
        if is_here and _SAYS_WHERE_CODE_IS.fullmatch(name):
            return True
    words = [server.command or "", *server.args]
    if any(w.startswith((".", "$")) and _is_code(words[:at]) for at, w in enumerate(words)):
        return True
    return any(
        loaded_outside.depends_on_its_folder(server.as_command, at) for at in (owners, agents)
    )


def _is_code(before: list[str]) -> bool:
    """Whether a path after these words is something to run."""
    last = next((word for word in reversed(before) if not word.startswith("-")), None)
    return last is None or before[-1] in _OPTIONS_FOR_CODE or loaded_outside.runs_its_argument(last)
