"""Putting the parts together. What a lower layer needs from a higher one is registered here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from watchbill.agents.runners import Runners
from watchbill.app import health
from watchbill.app.maintenance import Chore
from watchbill.app.workflow_executor import WorkflowExecutor, pin_workflow
from watchbill.automations.definitions.routines import Routines
from watchbill.automations.engine import Engine
from watchbill.automations.events import chains
from watchbill.automations.executors.agent import AgentExecutor
from watchbill.automations.executors.command import CommandExecutor
from watchbill.automations.executors.executor import Executor
from watchbill.automations.executors.message import MessageExecutor
from watchbill.automations.executors.routine import RoutineExecutor
from watchbill.automations.operations import heartbeat, proposed
from watchbill.automations.remote import queues
from watchbill.automations.states import Trigger
from watchbill.automations.write_context import DrivenWork, Wiring
from watchbill.base.home import Home
from watchbill.base.secrets import Secrets
from watchbill.delivery.courier import Courier
from watchbill.fleet.executor import TemporalExecutor
from watchbill.instance import Instance
from watchbill.learning import upkeep
from watchbill.learning.goals import responding
from watchbill.learning.guidance import advice, rules
from watchbill.learning.preferences import hypotheses
from watchbill.learning.preferences import owner as preferences
from watchbill.learning.promotion import proposed as promotion
from watchbill.learning.promotion import trials
from watchbill.policy.proposals import Applier
from watchbill.recovery import activation
from watchbill.recovery.routine import routine as recovery_routine
from watchbill.review import feedback
from watchbill.review import upkeep as held_work
from watchbill.runbooks.driving import sequencing
from watchbill.runbooks.driving.turns import TurnExecutor
from watchbill.runbooks.fence import fenced_automations, runbook_of
from watchbill.runbooks.operations import approvals as runbook_approvals


@dataclass(frozen=True)
class Assembly:
    instance: Instance
    engine: Engine
    courier: Courier
    appliers: Mapping[str, Applier]
    """By kind of proposal."""
    chores: Sequence[Chore]

    def close(self) -> None:
        self.engine.close()
        self.instance.close()


def local_executors(
    home: Home, secrets: Callable[[], Secrets], routines: Routines
) -> dict[str, Executor]:
    """By kind of work. They need no ledger, so a worker has the same."""
    runners = Runners(home)
    return {
        "agent": AgentExecutor(runners, secrets),
        "workflow": WorkflowExecutor(home, runners, secrets),
        "command": CommandExecutor(home, secrets),
        "message": MessageExecutor(),
        "routine": RoutineExecutor(home, routines, secrets),
    }


def assemble(instance: Instance) -> Assembly:
    routines = Routines()
    turns = TurnExecutor(instance, Runners(instance.home))
    wiring = Wiring(
        executors=local_executors(instance.home, instance.secrets, routines),
        pin_workflow=partial(pin_workflow, instance),
        fleet=TemporalExecutor(instance),
        driven={Trigger.RUNBOOK: DrivenWork(runbook_of, turns)},
        dispatch_checks=[fenced_automations],
        slot_checks=[feedback.with_change_waiting],
        prompt_contributors=[rules.contribute, hypotheses.contribute, feedback.contribute],
        terminal_listeners=[
            rules.record_exposures,
            trials.hear_of_runs,
            responding.hear_of_runs,
            chains.hear_of_runs,
        ],
    )
    engine = Engine(instance, wiring, routines)
    routines.built_in.append(recovery_routine(engine, lambda tx: health.report(tx).findings))
    return Assembly(
        instance,
        engine,
        Courier(instance),
        appliers={
            proposed.KIND: lambda tx, change: proposed.apply(engine.within(tx), change),
            advice.KIND: advice.apply,
            preferences.KIND: preferences.apply,
            promotion.KIND: lambda tx, change: promotion.apply(engine.within(tx), change),
            **runbook_approvals.APPLIERS,
        },
        chores=[
            Chore("the heartbeat", timedelta(seconds=10), lambda: heartbeat.reconcile(engine)),
            Chore("held work", timedelta(seconds=1), lambda: held_work.tend(engine)),
            Chore("merges", timedelta(seconds=30), lambda: held_work.notice_merges(engine)),
            Chore("remotes", timedelta(minutes=5), lambda: held_work.ask_remotes(engine)),
            Chore("runbooks", timedelta(seconds=1), lambda: sequencing.tend(engine)),
            Chore("queues", timedelta(seconds=10), lambda: queues.resolve_idle(engine)),
            Chore("recovery", timedelta(seconds=5), lambda: activation.tend(engine)),
            Chore("learning", timedelta(seconds=5), lambda: upkeep.tend(engine)),
            Chore("goals", timedelta(seconds=0.5), lambda: responding.tend(engine)),
        ],
    )
