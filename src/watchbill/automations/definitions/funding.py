"""Which budget a definition draws on, and how much of it each attempt reserves."""

from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from watchbill.automations.definitions.definition import Definition
from watchbill.automations.states import Mode
from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.config import Config
from watchbill.config.automations import PREVIEW_BUDGET
from watchbill.config.policy import Budget
from watchbill.policy.budgets import Amount, account_for, microdollars
from watchbill.policy.windows import Window, window_at
from watchbill.schedule.zones import load_zone, machine_zone

BUDGET_UNUSABLE = "budget-unusable"

_ONE_RUN = Amount(runs=1)


class Funding(NamedTuple):
    account: str
    budget: Budget
    zone: ZoneInfo
    amount: Amount
    """What each attempt reserves: one run, and its own caps on tokens and cost."""

    def window(self, moment: datetime) -> Window:
        return window_at(moment, self.budget.per, self.zone)


def funding_for(
    definition: Definition, config: Config, mode: Mode = Mode.PRODUCTION
) -> Funding | None:
    """None when the work may run unbudgeted. Raises `Failed` when its budget cannot bound it."""
    choice = PREVIEW_BUDGET if mode is Mode.PREVIEW else definition.budget
    if choice is None:
        if config.allow_unbudgeted or definition.request:
            return None
        raise _unusable(
            "It has no budget.",
            'Add a [budget] table with runs and per, or budget = "shared". To allow this, set'
            " allow_unbudgeted = true in config.toml.",
        )
    if not isinstance(choice, str):
        budget, account = choice, str(definition.subject)
    elif choice in config.budgets:
        budget = config.budgets[choice]
        account = account_for(choice, budget, definition.subject)
    else:
        remedy = f"Add [budgets.{choice}] to config.toml, or use: {', '.join(config.budgets)}."
        raise _unusable(f"There is no budget {choice!r}.", remedy)
    own_zone = definition.schedule.timezone if definition.schedule else None
    zone = load_zone(budget.timezone or own_zone or machine_zone())
    return Funding(account, budget, zone, _amount(definition, budget))


def _amount(definition: Definition, budget: Budget) -> Amount:
    if definition.work.kind in ("message", "routine"):
        return _ONE_RUN
    limits = definition.limits
    for measure, budgeted, cap, key in (
        ("tokens", budget.tokens, limits.max_total_tokens, "max_total_tokens"),
        ("cost", budget.cost, limits.max_cost, "max_cost"),
    ):
        if budgeted is not None and cap is None:
            message = f"Its budget caps {measure}, but a run has no cap of its own to reserve."
            raise _unusable(message, f"Set {key} under [limits].")
    return Amount(1, limits.max_total_tokens or 0, microdollars(limits.max_cost or 0))


def _unusable(message: str, remedy: str) -> Failed:
    return Failed(FailureClass.CONFIGURATION, Phase.ADMISSION, BUDGET_UNUSABLE, message, remedy)
