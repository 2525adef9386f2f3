"""A job's tools as they are frozen: each by its name, with the servers that provide them."""

import re
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from watchbill.agents.resolve import UNCONFINED_SERVERS
from watchbill.agents.tools import BUILTIN_TOOLS, REMEMBER, split_mcp_name
from watchbill.agents.tools.mcp_file import McpFile
from watchbill.agents.turn import Agent
from watchbill.base.errors import BadInput, suggest

MAX_TOOLS = 500

ToolLister = Callable[[Agent, Sequence[str], Path, Sequence[str]], list[str]]
"""Asks those of an agent's servers for their tools, in a workspace and with a job's `pass_env`."""


def tidy(names: Iterable[str]) -> list[str]:
    """Built-in tools have lower-case names; an MCP server's are whatever it says they are."""
    return sorted({name if name.startswith("mcp__") else name.lower() for name in names})


def with_servers_from(path: Path, agent: Agent, tools: Sequence[str]) -> Agent:
    """With the file's servers that these tools need, and that the preset does not define."""
    others = [
        n for n in tools if n.startswith("mcp__") and not split_mcp_name(n, agent.mcp_servers)
    ]
    if not others:
        return agent
    file, servers = McpFile(path), dict(agent.mcp_servers)
    for name in others:
        if (split := split_mcp_name(name, file.names)) is None:
            message = f"{name[:100]!r} is not the tool of a server in {path}."
            remedy = f"Write mcp__SERVER__TOOL. Its servers are: {', '.join(file.names) or 'none'}."
            raise BadInput("unknown-tool", message, remedy)
        servers[split[0]] = file.server(split[0])
    weaker = tuple(dict.fromkeys([*agent.weaker, UNCONFINED_SERVERS]))
    return agent.but(mcp_servers=servers, weaker=weaker)


def disabled_in(path: Path, servers: Iterable[str], tools: Sequence[str]) -> set[str]:
    """The tools that the file turns off for those of its servers. The job may name none of them."""
    disabled = {tool for server in servers for tool in McpFile(path).disabled_tools(server)}
    if named := sorted(disabled.intersection(tools)):
        message = f"{named[0][:100]!r} is among the disabledTools of {path}."
        raise BadInput("unknown-tool", message, "Remove it there, or from tools.")
    return disabled


def expand(tools: Sequence[str], agent: Agent, ask: Callable[[list[str]], list[str]]) -> list[str]:
    """With each pattern replaced by the tools that its server has now."""
    patterns = [name for name in tools if "*" in name]
    if not patterns:
        return list(tools)
    splits = [split for name in patterns if (split := split_mcp_name(name, agent.mcp_servers))]
    offered = ask(sorted({server for server, _ in splits}))
    found = {*tools} - {*patterns} | {*select(patterns, offered, "the server's tools")}
    if len(found) > MAX_TOOLS:
        message = f"These are {len(found):,} tools, and a job has at most {MAX_TOOLS}."
        raise BadInput("too-many-tools", message, "Narrow them, as in mcp__SERVER__get_*.")
    return sorted(found)


def held(patterns: Sequence[str], tools: Sequence[str], *, on_worker: bool) -> list[str]:
    chosen = select(tidy(patterns), tools, "the job's tools")
    for name in (name for name in chosen if not name.startswith("mcp__")):
        if name == REMEMBER:
            raise _unholdable(name, "it changes nothing outside", "Remove it from hold.")
        if name not in BUILTIN_TOOLS:
            remedy = "List and hold shell, write_file or edit_file in its place."
            raise _unholdable(name, "only its host can make the call", remedy)
        if on_worker:
            remedy = 'Hold only tools of MCP servers, or use isolate = "worktree".'
            raise _unholdable(name, "the call would be made here, and not on the worker", remedy)
    return chosen


def read_only(patterns: Sequence[str], tools: Sequence[str]) -> list[str]:
    of_servers = [name for name in tools if name.startswith("mcp__")]
    return select(patterns, of_servers, "the job's tools from MCP servers")


def select(patterns: Sequence[str], names: Sequence[str], what: str) -> list[str]:
    """A pattern that matches nothing is refused, since a slip in `hold` would let calls out."""
    chosen: set[str] = set()
    for pattern in patterns:
        only_stars = re.sub(r"[?\[]", r"[\g<0>]", pattern)
        if not (matched := [name for name in names if fnmatchcase(name, only_stars)]):
            remedy = suggest(pattern, names) if names else "There are none."
            raise BadInput("unknown-tool", f"{pattern[:100]!r} is not among {what}.", remedy)
        chosen.update(matched)
    return sorted(chosen)


def _unholdable(name: str, why: str, remedy: str) -> BadInput:
    return BadInput("cannot-hold", f"{name} cannot be held, because {why}.", remedy)
