"""An approved promotion's way to production, and back.

    defined (paused) > shadow (a preview) > canary (one production run) > promoted
    any failure, a changed verdict, or 7 days > rolled back

`advance` reads where a promotion stands and takes the step that is due, so it may be called at any
time. It is called in the transaction that ends a trial run or records a verdict. A corrected
verdict and the pause that it causes therefore commit together, and no slot can come between them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial

import sqlalchemy as sa

from watchbill.automations.definitions import applied
from watchbill.automations.definitions.applied import Automation
from watchbill.automations.definitions.definition import Sealed
from watchbill.automations.dispatch import requests
from watchbill.automations.operations import changes
from watchbill.automations.receipts import Receipt
from watchbill.automations.runs import history, tasks
from watchbill.automations.runs.tasks import Claim
from watchbill.automations.states import AutomationState, Mode, RunStatus, Trigger
from watchbill.automations.write_context import WriteContext
from watchbill.base.digests import derive_id
from watchbill.learning import notices, operations, proofs
from watchbill.learning.operations import Done
from watchbill.learning.states import PROMOTION, Objective, PromotionState
from watchbill.learning.tables import promotions
from watchbill.ledger import Tx
from watchbill.policy import audit, halt

LIFETIME = timedelta(days=7)

_S = PromotionState
_ACTOR = "system:promotion"
_ON_TRIAL = promotions.c.state.in_([_S.DEFINED, _S.SHADOW, _S.CANARY])
_STANDING = promotions.c.state != _S.ROLLED_BACK


@dataclass(frozen=True)
class Promotion:
    id: str
    state: PromotionState
    automation_id: str
    digest: str
    version: int
    """That of the paused definition which is on trial."""
    source_run: str
    shadow_run: str | None
    canary_run: str | None
    approved_at: datetime
    expires_at: datetime
    reason: str | None
    """Why it was rolled back."""
    receipts: tuple[Done, ...]

    @property
    def cause(self) -> str:
        """`reason`, as a clause."""
        subject, _, what = (self.reason or "").replace("_", " ").partition("-")
        what = what.replace("-", " ")
        return {
            "verdict": "the verdict was withdrawn"
            if what == "unknown"
            else f"the verdict is {what}",
            "definition": "the automation was changed",
            "shadow": f"its preview ended as {what}",
            "canary": f"its canary ended as {what}",
            "restored": "the ledger was restored from a backup",
            "expired": f"its trial did not end in {LIFETIME.days} days",
        }.get(subject, f"{subject} {what}".strip())


@dataclass(frozen=True)
class Trial:
    """A promotion that is under way. Its automation stays paused meanwhile."""

    automation_id: str
    state: PromotionState
    run_id: str | None
    """Its preview or its canary, whichever came last."""
    awaits_verdict: bool
    expires_at: datetime


def under_way(tx: Tx) -> dict[str, Trial]:
    """By automation. One that the owner has just changed is left out: its trial is over."""
    return {
        each.automation_id: Trial(
            each.automation_id,
            each.state,
            each.canary_run or each.shadow_run,
            awaiting_verdict(tx, each) is not None,
            each.expires_at,
        )
        for each in listed(tx, _ON_TRIAL)
        if _objection(tx, each) is None
    }


def listed(tx: Tx, *conditions: sa.ColumnElement[bool]) -> list[Promotion]:
    """Oldest first."""
    query = promotions.select().where(*conditions)
    rows = tx.rows(query.order_by(promotions.c.approved_at, promotions.c.id))
    steps = {row.id: [_operation(row.id, state) for state in PromotionState] for row in rows}
    done = operations.receipts(tx, (each for ids in steps.values() for each in ids))
    return [
        Promotion(**row._mapping, receipts=tuple(done[op] for op in steps[row.id] if op in done))
        for row in rows
    ]


def begin(ctx: WriteContext, sealed: Sealed, source_run: str) -> None:
    """Store the approved definition, paused, and start its shadow."""
    tx, name = ctx.tx, sealed.definition.id
    changes.apply(ctx, [sealed], audit.OWNER)
    changes.set_state(ctx, _automation(tx, name), AutomationState.PAUSED, _ACTOR)
    pinned = {"digest": sealed.digest, "version": _automation(tx, name).version}
    promotion_id = derive_id(name, str(pinned["version"]))
    row = {"id": promotion_id, "state": _S.DEFINED, "automation_id": name, "source_run": source_run}
    tx.insert(promotions, [row | pinned | {"approved_at": tx.now, "expires_at": tx.now + LIFETIME}])
    operations.once(tx, _operation(promotion_id, _S.DEFINED), sealed.digest, lambda: "paused")
    _advance_all(ctx, promotions.c.id == promotion_id)


def tend(ctx: WriteContext) -> None:
    """For what ends no run and changes no verdict: a lifted halt, a skipped trial, the 7 days."""
    _advance_all(ctx, _ON_TRIAL)


def hear_of_runs(ctx: WriteContext, ended: Sequence[tuple[Claim, Receipt]]) -> None:
    if runs := [claim.task.id for claim, _ in ended if claim.task.trigger is Trigger.SYSTEM]:
        latest_trial = sa.func.coalesce(promotions.c.canary_run, promotions.c.shadow_run)
        _advance_all(ctx, _ON_TRIAL, latest_trial.in_(runs))


def hear_of_verdict(ctx: WriteContext, run_id: str) -> list[str]:
    """Returns what the verdict did to schedules, in sentences."""
    its_run = sa.or_(promotions.c.source_run == run_id, promotions.c.canary_run == run_id)
    before = {each.id: each.state for each in listed(ctx.tx, _STANDING, its_run)}
    _advance_all(ctx, its_run)
    after = listed(ctx.tx, its_run) if before else []
    return [_news(ctx.tx, each) for each in after if before.get(each.id, each.state) != each.state]


def _news(tx: Tx, promotion: Promotion) -> str:
    name = promotion.automation_id
    if promotion.state is _S.PROMOTED:
        return f"{name} is promoted, and its schedule is now active."
    if promotion.state is not _S.ROLLED_BACK:
        return f"The promotion of {name} goes on to its {promotion.state} run."
    how = "is now" if promotion.receipts[-1].code == "paused" else "stays"
    state = _automation(tx, name).state
    return f"The promotion of {name} is rolled back, and its schedule {how} {state}."


def abandon_trials(ctx: WriteContext, reason: str) -> None:
    for promotion in listed(ctx.tx, _ON_TRIAL):
        _roll_back(ctx, promotion, reason)


def advance(ctx: WriteContext, promotion: Promotion) -> None:
    tx = ctx.tx
    if reason := _objection(tx, promotion):
        _roll_back(ctx, promotion, reason)
    elif promotion.state is _S.DEFINED and not halt.current(tx):
        _try_out(ctx, promotion, _S.SHADOW, Mode.PREVIEW)
    elif promotion.state is _S.SHADOW and _ending(tx, promotion) and not halt.current(tx):
        _try_out(ctx, promotion, _S.CANARY, Mode.PRODUCTION)
    elif promotion.state is _S.CANARY and _objective(tx, promotion.canary_run):
        _take(ctx, promotion, _S.PROMOTED, partial(_activate, ctx, promotion))
    elif run := awaiting_verdict(tx, promotion):
        how = f"Read it: watchbill result {run}\nTo promote it: watchbill verdict {run} achieved"
        _tell(ctx, promotion, "its canary waits for your verdict", how)


def awaiting_verdict(tx: Tx, promotion: Promotion) -> str | None:
    """The short id of its canary, once that has ended."""
    has_ended = promotion.state is _S.CANARY and _ending(tx, promotion)
    return (promotion.canary_run or "")[:8] if has_ended else None


def _advance_all(ctx: WriteContext, *conditions: sa.ColumnElement[bool]) -> None:
    for promotion in listed(ctx.tx, _STANDING, *conditions):
        advance(ctx, promotion)


def _objection(tx: Tx, promotion: Promotion) -> str | None:
    """Why it must be rolled back. Once there is a canary, no other run's verdict matters."""
    judged = _objective(tx, promotion.canary_run or promotion.source_run)
    awaited = promotion.state is _S.CANARY and judged is None
    if judged is not Objective.ACHIEVED and not awaited:
        return f"verdict-{judged or Objective.UNKNOWN}"
    if promotion.state is _S.PROMOTED:
        return None
    automation = _automation(tx, promotion.automation_id)
    if automation.version != promotion.version or automation.definition is None:
        return "definition-changed"
    if (ending := _ending(tx, promotion)) not in (None, RunStatus.SUCCEEDED):
        return f"{promotion.state}-{ending}"
    return "expired" if tx.now >= promotion.expires_at else None


def _objective(tx: Tx, run_id: str | None) -> Objective | None:
    proof = proofs.of_run(tx, run_id or "")
    return proof.objective if proof else None


def _ending(tx: Tx, promotion: Promotion) -> str | None:
    """How its latest trial run ended, or why it was skipped. None until then."""
    run_id = promotion.canary_run or promotion.shadow_run
    if run_id is None:
        return None
    ended = history.ended(tx, 1, run_id=run_id)
    return ended[0].status if ended else history.skip_reason(tx, run_id)


def _try_out(ctx: WriteContext, promotion: Promotion, stage: PromotionState, mode: Mode) -> None:
    def queue_its_run() -> str:
        run_id = requests.submit(
            ctx,
            _automation(ctx.tx, promotion.automation_id).readable_definition(),
            promotion.digest,
            trigger=Trigger.SYSTEM,
            mode=mode,
            requester=None,
            key=_operation(promotion.id, stage),
        )
        _update(ctx.tx, promotion, **{f"{stage}_run": run_id})
        return "queued"

    _take(ctx, promotion, stage, queue_its_run)


def _activate(ctx: WriteContext, promotion: Promotion) -> str:
    automation = _automation(ctx.tx, promotion.automation_id)
    changes.set_state(ctx, automation, AutomationState.ACTIVE, _ACTOR)
    return "activated"


def _roll_back(ctx: WriteContext, promotion: Promotion, reason: str) -> None:
    def pause_that_definition() -> str:
        _update(ctx.tx, promotion, reason=reason)
        trial = promotion.canary_run or promotion.shadow_run or ""
        if tasks.by_id(ctx.tx, [trial]):
            requests.cancel(ctx, trial, _ACTOR)
        automation = _automation(ctx.tx, promotion.automation_id)
        deployed = promotion.state is _S.PROMOTED and automation.digest == promotion.digest
        if deployed and automation.state is AutomationState.ACTIVE:
            changes.set_state(ctx, automation, AutomationState.PAUSED, _ACTOR)
            return "paused"
        return "untouched"

    _take(ctx, promotion, _S.ROLLED_BACK, pause_that_definition)
    state = _automation(ctx.tx, promotion.automation_id).state
    yours = ", as you left it" if state is not AutomationState.PAUSED else ""
    text = f"The automation is {state}{yours}. More: watchbill promotions"
    cause = replace(promotion, reason=reason).cause
    _tell(ctx, promotion, f"its promotion was rolled back, because {cause}", text)


def _take(
    ctx: WriteContext, promotion: Promotion, state: PromotionState, act: Callable[[], str]
) -> None:
    def move_and_act() -> str:
        move = PROMOTION.move(promotions, state).filter_by(id=promotion.id)
        ctx.tx.exactly(move, [{}])
        target = f"automation:{promotion.automation_id}"
        audit.record(ctx.tx, [audit.Event(_ACTOR, "promote", target, state, promotion.digest)])
        return act()

    operations.once(ctx.tx, _operation(promotion.id, state), promotion.digest, move_and_act)


def _tell(ctx: WriteContext, promotion: Promotion, news: str, text: str) -> None:
    name = promotion.automation_id
    topic = f"promotion:{derive_id(promotion.id, news)}"
    scope = _automation(ctx.tx, name).scope
    notices.post(ctx, scope, topic=topic, title=f"{name}: {news}", text=text)


def _update(tx: Tx, promotion: Promotion, **values: str) -> None:
    tx.exactly(promotions.update().filter_by(id=promotion.id), [values])


def _operation(promotion_id: str, state: PromotionState) -> str:
    return f"promotion:{promotion_id}:{state}"


def _automation(tx: Tx, automation_id: str) -> Automation:
    return applied.by_id(tx, [automation_id])[automation_id]
