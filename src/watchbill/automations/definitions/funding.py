"""Which budget a definition draws on, and how much of it each attempt reserves."""

from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from watchbill.agents.providers.prices import is_free, is_priced
from watchbill.agents.turn import Ceiling, Model
from watchbill.automations.definitions.definition import Definition
from watchbill.automations.definitions.limits import CEILING_COST, CEILING_TOKENS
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
    """What an attempt reserves: one run, its own caps, and its ceiling where the budget counts."""
    ceiling: Ceiling | None = None
    """Set when the budget counts what the owner gave no cap for."""

    def window(self, moment: datetime) -> Window:
        return window_at(moment, self.budget.per, self.zone)

    def after(self, spent: Amount) -> "Funding":
        """With the ceiling lowered to what is left. With nothing left, the budget refuses it."""
        if self.ceiling is None:
            return self
        amount, (tokens, cost) = self.amount, (self.ceiling.tokens, self.ceiling.cost)
        if tokens and self.budget.tokens is not None:
            tokens = max(1, min(tokens, self.budget.tokens - spent.tokens))
            amount = amount._replace(tokens=tokens)
        if cost and self.budget.cost is not None:
            left = microdollars(self.budget.cost) - spent.microdollars
            amount = amount._replace(microdollars=max(1, min(microdollars(cost), left)))
            cost = amount.microdollars / microdollars(1)
        return self._replace(amount=amount, ceiling=Ceiling(tokens=tokens, cost=cost))


def funding_for(
    definition: Definition, config: Config, mode: Mode = Mode.PRODUCTION
) -> Funding | None:
    """None when the work may run unbudgeted. Raises `Failed` when its budget cannot bound it."""
    choice = PREVIEW_BUDGET if mode.is_practice else definition.budget
    if choice is None:
        if config.allow_unbudgeted or definition.request:
            return None
        raise _unusable(
            "It has no budget.",
            'Set budget to "shared", or to a table with runs and per. To allow this, set'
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
    if definition.agent is None:
        return Funding(account, budget, zone, _ONE_RUN)
    limits = definition.limits
    own = Amount(1, limits.max_total_tokens or 0, microdollars(limits.max_cost or 0))
    ceiling = _ceiling(definition, definition.agent.model, budget)
    return Funding(account, budget, zone, own, ceiling).after(Amount())


def _ceiling(definition: Definition, model: Model, budget: Budget) -> Ceiling | None:
    limits = definition.limits
    lacks_tokens = budget.tokens is not None and limits.max_total_tokens is None
    lacks_cost = budget.cost is not None and limits.max_cost is None
    if not (lacks_tokens or lacks_cost):
        return None
    if lacks_cost and not limits.most_cost and not is_priced(model):
        message = f"Its budget caps cost, but the price of {model} is not known."
        remedy = (
            f"Add its prices under [providers.{model.provider}] in config.toml, and apply again."
        )
        raise _unusable(message, remedy)
    ceiling = limits.ceiling or Ceiling()
    return Ceiling(
        tokens=ceiling.tokens or (CEILING_TOKENS if lacks_tokens else None),
        cost=ceiling.cost or (CEILING_COST if lacks_cost and not is_free(model) else None),
    )


def _unusable(message: str, remedy: str) -> Failed:
    return Failed(FailureClass.CONFIGURATION, Phase.ADMISSION, BUDGET_UNUSABLE, message, remedy)
