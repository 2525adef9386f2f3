"""Watchbill's own runs obey a pause too, and count as jobs while they work."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import sqlalchemy as sa

from watchbill.agents.hosts.catalog import HOSTS
from watchbill.agents.turn import Agent
from watchbill.automations import tables as automations
from watchbill.automations.definitions import store as stored
from watchbill.automations.definitions.definition import Definition
from watchbill.automations.runs import tasks
from watchbill.automations.runs.tasks import Task
from watchbill.automations.states import TaskState
from watchbill.base.cancel import CancelReason
from watchbill.base.paths import is_within
from watchbill.base.unattended import RUN_MARKER
from watchbill.instance import Instance
from watchbill.ledger import Tx
from watchbill.runbooks.guard.tools import changes_nothing, is_life_cycle
from watchbill.runbooks.model.runbook import Job, Runbook
from watchbill.runbooks.model.states import PAUSED, State
from watchbill.runbooks.tables import runbooks

_SECONDS_TO_BE_STOPPED = 10

_FENCES = sa.select(runbooks.c.id, runbooks.c.workspace, runbooks.c.spared_tools).where(
    runbooks.c.state.in_(PAUSED)
    | ((runbooks.c.state == State.FINISHING) & (runbooks.c.lease_until > sa.bindparam("now")))
)


def runbook_of(definition: Definition) -> str | None:
    """The key of the runbook whose turns are the runs of this definition."""
    return definition.work.runbook if definition.work.kind == "agent" else None


def fenced_automations(tx: Tx, definitions: Sequence[Definition]) -> Mapping[str, str]:
    """Those that have a changing tool, and work in a fenced workspace or below one.

    A runbook's own turns are let through. They answer to it call by call, and may have to draft.
    """
    with_tools = [each for each in definitions if each.tools]
    if not with_tools:
        return {}
    return {
        each.id: CancelReason.RUNBOOK_PAUSED.value
        for fence in tx.execute(_FENCES, {"now": tx.now})
        for each in with_tools
        if runbook_of(each) != fence.id
        and _may_change(each, fence.workspace, fence.spared_tools.split())
    }


def running_in(tx: Tx, runbook: Runbook) -> list[Job]:
    """The runs that may be changing a runbook's workspace now.

    A run that has the life-cycle tools works on the runbook itself, and counts only while it is
    being stopped: finishing would otherwise wait for the very turn that called it.
    """
    return [
        Job(task.id[:12], f"automation {definition.id}", subagent=False)
        for task, definition in _running(tx)
        if task.lease_ends_at
        and task.lease_ends_at > tx.now
        and _may_change(definition, runbook.workspace, [])
        and (task.cancel_reason or not any(map(is_life_cycle, definition.tools)))
    ]


def stop_for_pause(tx: Tx, runbook: Runbook, spared: list[str]) -> None:
    """From this commit on, their gates deny every call, and their holders end their processes."""
    changing = [task for task, each in _running(tx) if _may_change(each, runbook.workspace, spared)]
    tasks.request_cancel(tx, changing, CancelReason.RUNBOOK_PAUSED)


def stop_turns(tx: Tx, ended: Runbook) -> None:
    """The end of a runbook closes its own agent to changes, and frees every other run."""
    turns = [task for task, definition in _running(tx) if runbook_of(definition) == ended.key]
    tasks.request_cancel(tx, turns, CancelReason.RUNBOOK_ENDED)


@contextmanager
def as_last_call(instance: Instance) -> Iterator[None]:
    """If the block stops the run that this process belongs to, wait to be ended with it.

    An answer would set off one more request to the model. Cut off, its usage would be unknown.
    """
    try:
        yield
    finally:
        if run_id := os.environ.get(RUN_MARKER):
            with instance.ledger.read() as tx:
                own = tasks.by_id(tx, [run_id]).get(run_id)
            if own and own.cancel_reason:
                instance.clock.wait(threading.Event(), _SECONDS_TO_BE_STOPPED)


def only_reads(agent: Agent | None, tool: str, spared: list[str]) -> bool:
    """An automation lists a host's own tools in lower case, which the host does not."""
    host = HOSTS.get(agent.runner) if agent else None
    if host and (own := host.own_name(tool)):
        return own in host.reading_tools
    return changes_nothing(tool, spared)


def _running(tx: Tx) -> list[tuple[Task, Definition]]:
    running = tasks.where(tx, automations.tasks.c.state == TaskState.RUNNING)
    frozen = stored.load(tx, [task.digest for task in running if task.digest])
    return [(task, frozen[task.digest]) for task in running if task.digest in frozen]


def _may_change(definition: Definition, workspace: str, spared: list[str]) -> bool:
    harmless = all(only_reads(definition.agent, tool, spared) for tool in definition.tools)
    return not harmless and is_within(definition.workspace, workspace)
