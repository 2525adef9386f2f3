"""What policy lets a task do."""

from collections.abc import Sequence

from watchbill.automations.runs import previous
from watchbill.automations.runs.tasks import Task
from watchbill.config import Config
from watchbill.ledger import Tx
from watchbill.policy import grants
from watchbill.policy.rules import Decision, Ground, Request


def check(tx: Tx, config: Config, asked: Sequence[tuple[Task, Request]]) -> list[Decision]:
    """Decide requests to run a task, or to call a tool that its definition lists.

    When the owner has the daemon run a file that was never applied, the asking is the grant, and
    it ends with that task. A halt or a rule that denies still stops it.
    """
    decisions = grants.check(tx, config, [request for _, request in asked])
    return [
        decision._replace(ground=Ground.GRANT)
        if decision.ground is Ground.NO_GRANT and _is_queued_file(tx, task)
        else decision
        for (task, _), decision in zip(asked, decisions, strict=True)
    ]


def _is_queued_file(tx: Tx, task: Task) -> bool:
    return task.requester is None and previous.is_trial(tx, task.id)
