"""Which of the hosts' tools change nothing. A tool that is not named here counts as changing."""

_READING = frozenset(
    {
        # Claude Code
        *("Read", "Glob", "Grep", "LS", "NotebookRead", "WebFetch", "WebSearch", "ToolSearch"),
        *("ListMcpResourcesTool", "ReadMcpResourceTool", "AskUserQuestion"),
        *("TaskGet", "TaskList", "CronList"),
        # Codex
        *("view_image", "web_search", "tool_search", "request_user_input"),
        *("list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource"),
        # Watchbill's built-in runner
        *("read_file", "list_files", "search_files", "fetch_url", "remember"),
    }
)

_JOB_CONTROL = frozenset(
    {
        *("TaskOutput", "BashOutput", "TaskStop", "KillShell", "CronDelete"),
        *("wait_agent", "list_agents", "close_agent", "interrupt_agent"),
    }
)
"""These read a job's result or stop it. A pause asks for just that."""

STATUS_TOOL = "runbook_status"
LIFE_CYCLE_TOOLS = frozenset(
    {
        *("runbook_draft", "runbook_prepare", "runbook_begin", "runbook_checkpoint"),
        *("runbook_request_instruction", "runbook_revision_draft"),
        *("runbook_resume", "runbook_finish"),
    }
)


def changes_nothing(name: str, spared: list[str]) -> bool:
    """`spared` has the owner's own additions, each with or without its MCP server's prefix."""
    # Codex puts the namespace of its subagent tools before their names, with no separator.
    if name in _READING or name.removeprefix("collaboration") in _JOB_CONTROL:
        return True
    return name in spared or _unprefixed(name) in (STATUS_TOOL, *spared)


def is_life_cycle(name: str) -> bool:
    return _unprefixed(name) in LIFE_CYCLE_TOOLS


def begins(name: str) -> bool:
    return _unprefixed(name) == "runbook_begin"


def _unprefixed(name: str) -> str:
    return name.rpartition("__")[2] if name.startswith("mcp__") else name
