"""Watchbill's own runs obey a pause too, and count as jobs while they work."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath

import sqlalchemy as sa

from watchbill.automations import definitions as stored
from watchbill.automations import tables as automations
from watchbill.automations import tasks
from watchbill.automations.definition import Definition
from watchbill.automations.states import TaskState
from watchbill.ledger import Tx
from watchbill.runbooks.guard.tools import changes_nothing, is_life_cycle
from watchbill.runbooks.runbook import Job, Runbook
from watchbill.runbooks.states import PAUSED, State
from watchbill.runbooks.tables import runbooks

REASON = "runbook-paused"

_FENCES = sa.select(runbooks.c.workspace, runbooks.c.spared_tools).where(
    runbooks.c.state.in_(PAUSED)
    | ((runbooks.c.state == State.FINISHING) & (runbooks.c.lease_until > sa.bindparam("now")))
)


def fenced_automations(tx: Tx, definitions: Sequence[Definition]) -> Mapping[str, str]:
    """Those that have a changing tool, and work in a fenced workspace or below one."""
    with_tools = [each for each in definitions if each.tools]
    if not with_tools:
        return {}
    return {
        each.id: REASON
        for fence in tx.execute(_FENCES, {"now": tx.now})
        for each in with_tools
        if _may_change(each, fence.workspace, fence.spared_tools.split())
    }


def running_in(tx: Tx, runbook: Runbook) -> list[Job]:
    """The runs that may be changing a runbook's workspace now.

    A run that has the life-cycle tools works on the runbook itself, and is not counted: finishing
    would otherwise wait for the very turn that called it.
    """
    columns = automations.tasks.c
    running = tasks.where(tx, columns.state == TaskState.RUNNING, columns.lease_ends_at > tx.now)
    frozen = stored.load(tx, [task.digest for task in running if task.digest])
    return [
        Job(task.id[:12], f"automation {definition.id}", subagent=False)
        for task in running
        if (definition := frozen.get(task.digest or ""))
        and _may_change(definition, runbook.workspace, [])
        and not any(map(is_life_cycle, definition.tools))
    ]


def _may_change(definition: Definition, workspace: str, spared: list[str]) -> bool:
    harmless = all(changes_nothing(tool, spared) for tool in definition.tools)
    return not harmless and PurePath(definition.workspace).is_relative_to(workspace)
