"""An attempt's charge against its budget."""

from datetime import datetime

from watchbill.agents.turn import Ceiling
from watchbill.automations.definitions.funding import Funding, funding_for
from watchbill.automations.runs.tasks import Claim
from watchbill.base.digests import derive_id
from watchbill.base.failures import Failed, Failure, FailureClass, Phase
from watchbill.config import Config
from watchbill.ledger import Tx
from watchbill.policy import budgets
from watchbill.policy.budgets import Amount, Charge

BUDGET_SPENT = "budget-spent"


def funding_of(tx: Tx, claim: Claim, config: Config) -> Funding | None:
    """Raises `Failed` when the attempt's budget cannot bound it."""
    funding = funding_for(claim.definition, config, claim.task.mode)
    if funding is None or funding.ceiling is None:
        return funding
    window = funding.window(claim.task.charged_at(tx.now))
    return funding.after(budgets.tallied(tx, funding.account, window))


def ceiling_reserved(tx: Tx, claim: Claim, config: Config) -> Ceiling | None:
    """For an attempt that has its reservation already, the ceiling that this allows."""
    try:
        funding = funding_for(claim.definition, config, claim.task.mode)
    except Failed:
        return None
    if funding is None or funding.ceiling is None or claim.task.reservation is None:
        return None
    held, budget = budgets.held_by(tx, claim.task.reservation), funding.budget
    whole = Amount(budget.runs, budget.tokens or 0, budgets.microdollars(budget.cost or 0))
    return funding.after(whole.plus(held, times=-1)).ceiling


def charge_for(claim: Claim, funding: Funding, now: datetime) -> Charge:
    task = claim.task
    attempt = str(task.attempts + 1)
    if task.put_off:  # The key that it had before is settled.
        attempt += f".{task.put_off.times}"
    key = derive_id(task.automation_id, task.id, attempt, claim.digest, funding.account)
    at = task.charged_at(now)
    return Charge(key, funding.account, funding.budget, funding.window(at), at, funding.amount)


def unaffordable(tx: Tx, claim: Claim, config: Config) -> Charge | None:
    """Its charge, if the budget has no room for that. Raises `Failed` as `funding_of` does."""
    funding = funding_of(tx, claim, config)
    if funding is None:
        return None
    charge = charge_for(claim, funding, tx.now)
    total = budgets.tallied(tx, charge.account, charge.window).plus(charge.amount)
    return None if total.fits(charge.budget) else charge


def has_room(tx: Tx, claim: Claim, config: Config) -> bool:
    try:
        return unaffordable(tx, claim, config) is None
    except Failed:
        return False


def spent(charge: Charge) -> Failure:
    renews = f"{charge.window.end:%Y-%m-%d %H:%M} UTC"
    return Failure(
        failure_class=FailureClass.BUDGET,
        phase=Phase.ADMISSION,
        code=BUDGET_SPENT,
        message=f"The budget of {charge.budget} has no room for this run. Nothing was sent.",
        remedy=f"Raise the budget, or wait until it renews at {renews}.",
    )
