"""What the daemon does for learning, and what a restore must."""

from watchbill.automations.engine import Engine
from watchbill.automations.write_context import WriteContext
from watchbill.learning import queue
from watchbill.learning.goals import responding
from watchbill.learning.promotion import trials


def tend(engine: Engine) -> None:
    with engine.write() as ctx:
        queue.drain(ctx)
    with engine.write() as ctx:
        trials.tend(ctx)


def close_the_past(ctx: WriteContext) -> None:
    """Any trial run or draft that was still to come in the backup may have happened since."""
    trials.abandon_trials(ctx, "restored")
    responding.forget_unfinished(ctx)
