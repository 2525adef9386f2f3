"""A ledger in which every step of recovery has two things to fix, and a way to stop a run."""

import os
import signal
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa

from tests.support.automations import agent, message
from tests.support.clock import TestClock
from tests.support.model_server import fail, say
from watchbill import Watchbill
from watchbill.automations.definitions.applied import Scope
from watchbill.automations.definitions.routines import RoutineRun
from watchbill.automations.dispatch import admission, claims, materialise
from watchbill.base.cancel import CancelSignal
from watchbill.base.failures import Failed
from watchbill.learning import queue
from watchbill.learning.preferences import owner as preferences
from watchbill.recovery import intents, plans
from watchbill.recovery import owner as recovery
from watchbill.recovery.states import StepName

JOB = "recovery-main"
MOMENTS = [(name, when) for name in StepName for when in ("before", "after")]


def enable(owner, name=None, **options):
    receipt = recovery.enable(owner.wb._engine, name, **options)
    assert receipt.status == "succeeded", receipt
    return receipt


def break_circuits(owner, *ids, **keys):
    """Each gets one scheduled run, whose key is rejected, and has no other slot for a week."""
    owner.model.script(fail(401))
    owner.wb.apply(*(agent(each, every="7d", **keys) for each in ids))
    owner.wb.drain()
    owner.model.script(say("ok"))


def expire_signals(owner):
    with owner.wb._engine.write() as ctx:
        for setting in ("timing=on-time", "explanation=brief"):
            preferences.choose(ctx, Scope(str(Path.cwd()), "default"), setting)
    owner.clock.advance("90d")


def ready_preferences(owner):
    runs = [owner.run(message("note")) for _ in range(2)]
    with owner.wb._engine.write() as ctx:
        for setting in ("language=zh", "verbosity=concise"):
            for run in runs:
                preferences.feedback(ctx, run, setting)


def queue_verdicts(owner):
    """Leave two verdicts in the queue, as if learning from them had been interrupted."""
    runs = [owner.run(message("note"), "achieved") for _ in range(2)]
    for run in runs:
        owner.sql(f"DELETE FROM episodes WHERE run_id = '{run}'")
        with owner.wb._ledger.write() as tx:
            queue.put(tx, run)


def unhelpful_rule(owner):
    owner.apply()
    owner.advise()
    owner.judge(*["not-achieved"] * 5)


def trouble_everywhere(owner):
    expire_signals(owner)
    unhelpful_rule(owner)
    ready_preferences(owner)
    break_circuits(owner, "a", "b")
    queue_verdicts(owner)
    enable(owner)


def tally(owner):
    """How much each of the five fixing steps has left to do."""
    counted = {
        "verdict_queue": "true",
        "preference_signals": "kind = 'choice'",
        "preferences": "state = 'observed' AND key <> 'timing'",
        "guidance_rules": "state = 'active'",
        "circuits": "state = 'open'",
    }
    return [owner.sql(f"SELECT count(*) FROM {t} WHERE {w}")[0][0] for t, w in counted.items()]


def latest(owner, job=JOB):
    with owner.wb._ledger.read() as tx:
        return intents.latest(tx, job, preview=False)


def codes(receipt):
    return [ctx.code for ctx in receipt.steps]


class Killed(BaseException):
    pass


@contextmanager
def interrupting(name, when, interrupt):
    """Interrupt a step's action as its receipt is written, or at the next transaction."""
    written = False

    def watch(connection, cursor, statement, parameters, *_):
        nonlocal written
        values = parameters.values() if isinstance(parameters, dict) else parameters
        written |= statement.startswith("UPDATE recovery_steps") and name in values
        if written and (when == "before" or statement.startswith(("BEGIN", "SELECT pg_", "SET"))):
            written = False
            interrupt()

    sa.event.listen(sa.Engine, "before_cursor_execute", watch)
    try:
        yield
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", watch)


def start(watchbill):
    """Start recovery's due slot as a daemon would, and return a function that does its work."""
    with watchbill._engine.write() as ctx:
        materialise.materialise(ctx, ctx.tx.now)
        due = [each for each in claims.pick(ctx, 10, None) if each.definition.id == JOB]
        ((_, snapshot),) = admission.start(ctx, claims.vet(ctx, due))
    identity = (snapshot.run_id, JOB, snapshot.attempt, snapshot.scheduled_at)
    run = RoutineRun(*identity, Path.cwd(), False, CancelSignal())

    def work():
        with suppress(Failed):
            watchbill._engine.routines.matching(plans.WORK).function(run)

    return work


def crash(owner, name, when):
    """Have the next slot's run die in this process, with nothing recorded after that."""

    def die():
        raise Killed

    owner.clock.advance("15m")
    work = start(owner.wb)
    with suppress(Killed), interrupting(name, when, die):
        work()
        raise AssertionError("It was never interrupted.")
    return work


def main():
    now, step_name, moment = sys.argv[1:]
    with (
        Watchbill(clock=TestClock(now)) as doomed,
        interrupting(step_name, moment, lambda: os.kill(os.getpid(), signal.SIGKILL)),
    ):
        start(doomed)()
