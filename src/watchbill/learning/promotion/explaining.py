"""`why`, for an automation that its promotion has paused. Resuming it would skip the trial."""

from watchbill.automations.definitions.applied import Automation
from watchbill.automations.states import AutomationState
from watchbill.automations.views import explanations
from watchbill.automations.views.explanations import START_DAEMON, Explanation
from watchbill.automations.views.reasons import Reason
from watchbill.learning.promotion import trials
from watchbill.learning.promotion.trials import Promotion
from watchbill.learning.states import PromotionState
from watchbill.learning.tables import promotions
from watchbill.ledger import Tx, duty


def explain(tx: Tx, automation: Automation) -> Explanation:
    its_own = trials.listed(tx, promotions.c.automation_id == automation.id)
    latest = max(its_own, key=lambda each: each.version, default=None)
    why_paused = _reason(tx, latest) if latest and _holds(latest, automation) else None
    return explanations.explain(tx, automation, why_paused)


def _holds(promotion: Promotion, automation: Automation) -> bool:
    """Whether the promotion made the automation's last change, and that was to pause it."""
    was_promoted = any(each.code == "activated" for each in promotion.receipts)
    if was_promoted and promotion.receipts[-1].code != "paused":
        return False
    expected = promotion.version + (2 if was_promoted else 0)
    return automation.state is AutomationState.PAUSED and automation.version == expected


def _reason(tx: Tx, promotion: Promotion) -> Reason:
    at = promotion.receipts[-1].at
    if promotion.state is PromotionState.ROLLED_BACK:
        message = f"It is paused, because its promotion was rolled back: {promotion.cause}."
        remedy = (
            "To try again, fix the cause and judge a new run achieved. Then run"
            f" `watchbill delete {promotion.automation_id}`, and promote that run."
        )
        return Reason(code="rolled-back", message=message, remedy=remedy, at=at)
    if run := trials.awaiting_verdict(tx, promotion):
        message = "It is on trial, and its promotion waits for your verdict on the canary."
        remedy = f"Read `watchbill result {run}`, then run `watchbill verdict {run} achieved`."
        return Reason(code="awaiting-verdict", message=message, remedy=remedy, at=at)
    stage = "canary" if promotion.canary_run else "shadow"
    message = f"It is on trial, and its promotion waits for its {stage} run."
    remedy = "" if duty.current(tx).is_alive(tx.now) else START_DAEMON
    return Reason(code="on-trial", message=message, remedy=remedy, at=at)
