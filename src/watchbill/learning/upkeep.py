"""What the daemon does for learning, and what a restore must."""

from watchbill.automations.engine import Engine
from watchbill.automations.write_context import Step
from watchbill.learning import queue
from watchbill.learning.goals import responding
from watchbill.learning.promotion import trials


def tend(engine: Engine) -> None:
    with engine.step() as step:
        queue.drain(step)
    with engine.step() as step:
        trials.tend(step)


def close_the_past(step: Step) -> None:
    """Any trial run or draft that was still to come in the backup may have happened since."""
    trials.abandon_trials(step, "restored")
    responding.forget_unfinished(step.tx)
