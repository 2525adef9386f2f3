"""Which budget an attempt draws on, and how much of it."""

from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from watchbill.automations.definition import Definition
from watchbill.automations.states import Mode
from watchbill.automations.tasks import Claim
from watchbill.config import Config
from watchbill.config.automations import PREVIEW_BUDGET
from watchbill.config.policy import Budget
from watchbill.digests import derive_id
from watchbill.failures import Failed, Failure, FailureClass, Phase
from watchbill.ledger import Tx
from watchbill.policy import budgets
from watchbill.policy.budgets import Amount, Charge, account_for, microdollars
from watchbill.policy.windows import Window, window_at
from watchbill.schedule.zones import load_zone, machine_zone

BUDGET_SPENT = "budget-spent"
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
        if config.allow_unbudgeted:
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


def charge_for(claim: Claim, config: Config) -> Charge | None:
    """An attempt's charge, which goes to the window of its scheduled time however late it is."""
    task = claim.task
    funding = funding_for(claim.definition, config, task.mode)
    if funding is None:
        return None
    attempt = str(task.attempts + 1)
    key = derive_id(task.automation_id, task.id, attempt, claim.digest, funding.account)
    window = funding.window(task.scheduled_at)
    return Charge(key, funding.account, funding.budget, window, task.scheduled_at, funding.amount)


def has_room(tx: Tx, claim: Claim, config: Config) -> bool:
    try:
        charge = charge_for(claim, config)
    except Failed:
        return False
    if charge is None:
        return True
    return budgets.spent(tx, charge.account, charge.window).plus(charge.amount).fits(charge.budget)


def spent(charge: Charge) -> Failure:
    renews = f"{charge.window.end:%Y-%m-%d %H:%M} UTC"
    return Failure(
        failure_class=FailureClass.BUDGET,
        phase=Phase.ADMISSION,
        code=BUDGET_SPENT,
        message=f"The budget of {charge.budget} has no room for this run. Nothing was sent.",
        remedy=f"Raise the budget, or wait until it renews at {renews}.",
    )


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
