"""An attempt's charge against its budget."""

from watchbill.automations.definitions.funding import funding_for
from watchbill.automations.runs.tasks import Claim
from watchbill.base.digests import derive_id
from watchbill.base.failures import Failed, Failure, FailureClass, Phase
from watchbill.config import Config
from watchbill.ledger import Tx
from watchbill.policy import budgets
from watchbill.policy.budgets import Charge

BUDGET_SPENT = "budget-spent"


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
