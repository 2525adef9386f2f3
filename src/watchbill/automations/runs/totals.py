"""What a run used and did over all its attempts."""

from typing import NamedTuple

from watchbill.agents.turn import Usage
from watchbill.automations.receipts import Diagnostic, Settlement, SideEffects
from watchbill.automations.runs import journal
from watchbill.automations.runs.tasks import Task
from watchbill.automations.tables import attempts
from watchbill.ledger import Tx


class Totals(NamedTuple):
    diagnostic: Diagnostic
    usage: Usage
    reported_usage: Usage | None
    """The part that is known, when the whole is not."""


def of_run(tx: Tx, task: Task, diagnostic: Diagnostic, usage: Usage) -> Totals:
    """From how its last attempt ended. A run that went well at once costs no query."""
    if task.attempts:
        earlier = attempts.select().where(
            attempts.c.run_id == task.id, attempts.c.number <= task.attempts
        )
        for attempt in tx.rows(earlier.order_by(attempts.c.number.desc())):
            diagnostic = _together(diagnostic, attempt.diagnostic)
            usage += attempt.usage
    if usage.tokens is not None:
        return Totals(diagnostic, usage, None)
    reported = journal.reported_usage(journal.read(tx, task.id, kinds=["usage"]))
    return Totals(diagnostic, usage, reported)


def _together(later: Diagnostic, earlier: Diagnostic) -> Diagnostic:
    """The later cause, without hiding what the earlier attempt sent, changed or was charged."""
    changes: dict[str, object] = {}
    if not later.prompt_sent and earlier.prompt_sent is not False:
        changes["prompt_sent"] = earlier.prompt_sent
    if later.side_effects is SideEffects.NONE and earlier.side_effects is not SideEffects.NONE:
        changes |= {"side_effects": earlier.side_effects, "retryable": False}
    if earlier.budget is Settlement.FINALISED:
        changes["budget"] = Settlement.FINALISED
    return later.model_copy(update=changes)
