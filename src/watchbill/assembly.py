"""Putting the parts together. What a lower layer needs from a higher one is registered here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

from watchbill.agents.runners import Runners
from watchbill.automations import heartbeat, proposed
from watchbill.automations.engine import Engine
from watchbill.automations.executors.agent import AgentExecutor
from watchbill.automations.executors.message import MessageExecutor
from watchbill.automations.executors.routine import RoutineExecutor
from watchbill.automations.routines import Routines
from watchbill.automations.step import Wiring
from watchbill.delivery.courier import Courier
from watchbill.policy.proposals import Applier
from watchbill.runbooks import approvals as runbook_approvals
from watchbill.runbooks.fence import fenced_automations
from watchbill.station import Station
from watchbill.workflow_executor import EngineWithWorkflows, WorkflowExecutor


@dataclass(frozen=True)
class Chore:
    """Brief work for the holder of duty: done on taking duty, and then every so often."""

    every: timedelta
    do: Callable[[], object]


@dataclass(frozen=True)
class Assembly:
    station: Station
    engine: Engine
    courier: Courier
    appliers: Mapping[str, Applier]
    """By kind of proposal."""
    chores: Sequence[Chore]

    def close(self) -> None:
        self.engine.close()
        self.station.close()


def assemble(station: Station) -> Assembly:
    routines = Routines()
    runners = Runners(station.home)
    wiring = Wiring(
        executors={
            "agent": AgentExecutor(runners, station.secrets),
            "workflow": WorkflowExecutor(station.home, runners, station.secrets),
            "message": MessageExecutor(),
            "routine": RoutineExecutor(routines, station.secrets),
        },
        dispatch_checks=[fenced_automations],
    )
    engine = EngineWithWorkflows(station, wiring, routines)
    return Assembly(
        station,
        engine,
        Courier(station),
        appliers={
            proposed.KIND: lambda tx, change: proposed.apply(engine.within(tx), change),
            **runbook_approvals.APPLIERS,
        },
        chores=[
            Chore(timedelta(seconds=10), lambda: heartbeat.reconcile(engine)),
        ],
    )
