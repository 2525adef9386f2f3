"""Faults planted in a forked daemon's memory, to show that the checks notice them."""

from functools import partial

from watchbill import config
from watchbill.automations.dispatch import occurrences, outcomes
from watchbill.automations.operations import proposed
from watchbill.automations.receipts import Receipt
from watchbill.automations.runs import journal, tasks
from watchbill.base.errors import BadInput
from watchbill.base.userfiles import read_toml
from watchbill.config.automations import RetrySafety
from watchbill.delivery import channels
from watchbill.policy import budgets


def ignore_the_fencing_token():
    tasks.still_held = lambda tx, claimed: tasks.by_id(tx, (task.id for task in claimed))


def break_other_promises():
    journal.store = lambda tx, run_id, attempt, steps: None
    config.load_config = partial(_take_a_lost_file_for_no_rules, config.load_config)
    occurrences.record_gaps = lambda tx, gaps: None
    budgets.Amount.fits = lambda amount, budget: True
    channels.send = lambda instance, settings, letter: None
    proposed.apply = lambda step, change: None
    conclude = outcomes.conclude
    outcomes.conclude = lambda step, endings: conclude(step, [_guess(each) for each in endings])


def _take_a_lost_file_for_no_rules(load, home):
    try:
        return load(home)
    except BadInput:
        settings, _ = read_toml(home.last_good_config_file)
        return config.Config.model_validate(settings | {"rules": []})


def _guess(ending):
    """After a crash, take it that an agent had finished, and that a routine is safe to repeat."""
    if ending.receipt.status != "unknown":
        return ending
    if ending.definition.work.kind == "agent":
        return ending._replace(receipt=Receipt())
    repeatable = {"retry_safety": RetrySafety.IDEMPOTENT, "max_retries": 2}
    return ending._replace(definition=ending.definition.model_copy(update=repeatable))
