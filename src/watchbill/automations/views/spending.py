"""How much of each budget is gone in its present period."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime

from watchbill.automations.definitions.definition import Definition
from watchbill.automations.definitions.funding import funding_for
from watchbill.base.failures import Failed
from watchbill.base.records import Record
from watchbill.config import Config
from watchbill.config.policy import Budget, BudgetScope
from watchbill.ledger import Tx
from watchbill.policy import budgets
from watchbill.policy.windows import Window, window_at
from watchbill.schedule.zones import load_zone, machine_zone


class Spending(Record):
    name: str
    """A budget of `config.toml`, or the automation whose own it is."""
    shared: bool
    budget: Budget
    runs: int
    tokens: int
    cost: float
    """Like `tokens`, it includes what running work has reserved."""
    renews_at: datetime

    @property
    def fullness(self) -> float:
        """The share that is gone of whichever cap is nearest."""
        caps = self.budget
        pairs = ((self.runs, caps.runs), (self.tokens, caps.tokens), (self.cost, caps.cost))
        return max(used / cap if cap else 1 for used, cap in pairs if cap is not None)


def of_automations(tx: Tx, config: Config, definitions: Iterable[Definition]) -> list[Spending]:
    """The budgets that these draw on, each once, the fullest first."""
    found: dict[tuple[str, Window], Spending] = {}
    for definition in definitions:
        with suppress(Failed):  # `doctor` and the run itself say what is wrong with its budget.
            if funding := funding_for(definition, config):
                where = (funding.account, funding.window(tx.now))
                if where not in found:
                    shared = definition.budget if isinstance(definition.budget, str) else None
                    name = shared or definition.id
                    found[where] = _read(tx, *where, name, funding.budget, shared=bool(shared))
    return sorted(found.values(), key=lambda each: (-each.fullness, each.name))


def of_shared(tx: Tx, config: Config) -> list[Spending]:
    """The budgets of `config.toml` that have one account. A zoneless one follows this machine."""
    found = []
    for name, budget in sorted(config.budgets.items()):
        if budget.scope is BudgetScope.GLOBAL:
            window = window_at(tx.now, budget.per, load_zone(budget.timezone or machine_zone()))
            found.append(_read(tx, name, window, name, budget, shared=True))
    return found


def _read(
    tx: Tx, account: str, window: Window, name: str, budget: Budget, *, shared: bool
) -> Spending:
    used = budgets.tallied(tx, account, window)
    return Spending(
        name=name,
        shared=shared,
        budget=budget,
        runs=used.runs,
        tokens=used.tokens,
        cost=used.microdollars / 1_000_000,
        renews_at=window.end,
    )
