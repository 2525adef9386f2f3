"""Faults planted in a forked daemon's memory, to show that the checks notice them."""

from watchbill.automations.dispatch import occurrences, outcomes
from watchbill.automations.operations import proposed
from watchbill.automations.receipts import Receipt
from watchbill.automations.runs import tasks
from watchbill.config.automations import RetrySafety
from watchbill.delivery import channels
from watchbill.policy import budgets


def ignore_the_fencing_token():
    tasks.still_held = lambda tx, claimed: tasks.by_id(tx, (task.id for task in claimed))


def break_every_other_promise():
    occurrences.record_gaps = lambda tx, gaps: None
    budgets.Amount.fits = lambda amount, budget: True
    channels.send = lambda instance, settings, letter: None
    proposed.apply = lambda step, change: None
    conclude = outcomes.conclude
    outcomes.conclude = lambda step, endings: conclude(step, [_guess(each) for each in endings])


def _guess(ending):
    """After a crash, take it that an agent had finished, and that a routine is safe to repeat."""
    if ending.receipt.status != "unknown":
        return ending
    if ending.definition.work.kind == "agent":
        return ending._replace(receipt=Receipt())
    repeatable = {"retry_safety": RetrySafety.IDEMPOTENT, "max_retries": 2}
    return ending._replace(definition=ending.definition.model_copy(update=repeatable))
