"""What a dry run holds back, and what it keeps of the copy that it throws away."""

from collections.abc import Collection

from watchbill.agents.hosts.catalog import HOSTS
from watchbill.automations.definitions.definition import AgentWork
from watchbill.automations.receipts import DryChanges
from watchbill.changes import diffs
from watchbill.changes.trees import Tree
from watchbill.config.sandbox import OFF, SandboxChoice

MAX_PATCH_BYTES = 256 * 1024
MAX_FILES_SHOWN = 500

_FILE_TOOLS_OF_HOSTS = ("write", "edit", "notebookedit", "apply_patch")


def commands_reach_outside(sandbox: SandboxChoice) -> bool:
    return sandbox == OFF or bool(sandbox.network or sandbox.write)


def outward_tools(work: AgentWork, sandbox: SandboxChoice) -> tuple[str, ...]:
    """Those that could change something beyond the workspace, as Watchbill's file tools cannot."""
    host = HOSTS.get(work.agent.runner)
    hosted = {name.lower() for name in host.changing_tools} if host else set()

    def is_outward(tool: str) -> bool:
        if tool.startswith("mcp__"):
            return tool not in (work.read_only or ())
        if tool in _FILE_TOOLS_OF_HOSTS:
            return sandbox == OFF or bool(sandbox.write)
        return (tool == "shell" or tool in hosted) and commands_reach_outside(sandbox)

    return tuple(filter(is_outward, work.tools))


def changes(before: Tree, after: Tree, checks: Collection[str]) -> DryChanges | None:
    commits = (before.repository, before.commit, after.commit)
    if not (diffstat := diffs.stat(*commits)):
        return None
    files, room = [], MAX_PATCH_BYTES
    for each in diffs.by_file(*commits, checks)[:MAX_FILES_SHOWN]:
        size = len(each.patch.encode())
        fits = size <= room and not each.is_cut  # A cut could leave half of a secret.
        files.append(each if fits else each.but(patch=each.patch.partition("\n")[0], is_cut=True))
        room -= size if fits else 0
    return DryChanges(diffstat=diffstat, files=tuple(files))
