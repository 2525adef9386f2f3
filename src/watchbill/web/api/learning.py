"""Guidance, preferences, promotions and goals."""

from pathlib import Path

from fastapi import APIRouter

from watchbill.app import proposal_views
from watchbill.app.proposal_views import ProposalView
from watchbill.automations.definitions.applied import Scope
from watchbill.automations.definitions.resolve import resolve_scope
from watchbill.automations.scheduler.coordinator import Coordinator
from watchbill.base.digests import derive_id
from watchbill.learning.goals import owner as goals
from watchbill.learning.goals.owner import GoalView
from watchbill.learning.guidance import advice, analyst, candidates, rules
from watchbill.learning.guidance.candidates import Candidate
from watchbill.learning.guidance.rules import Rule
from watchbill.learning.preferences import owner as preferences
from watchbill.learning.preferences.owner import Profile
from watchbill.learning.promotion import proposed, trials
from watchbill.learning.promotion.trials import Promotion, Trial
from watchbill.web.api.bodies import Body
from watchbill.web.paging import Page, Paging
from watchbill.web.parts import Parts, Read

router = APIRouter()


class Advice(Body):
    automation: str
    advice: str


class Feedback(Body):
    preference: str
    """Such as `verbosity=concise`."""


class InScope(Body):
    workspace: str
    preset: str = "default"

    def scope(self) -> Scope:
        return Scope(self.workspace, self.preset)


class Pausing(InScope):
    paused: bool = True


class Choosing(InScope, Feedback):
    pass


class RollingBack(InScope):
    key: str
    """`verbosity=concise` for that value alone, or `verbosity` for all."""


class Promoting(Body):
    schedule: str
    """In words, such as `weekdays at 8:00`."""
    id: str | None = None
    """That of the new automation."""


class Drafting(Body):
    automation: str


@router.get("/guidance")
def list_guidance(read: Read, paging: Paging, retired: bool = False) -> Page[Rule]:
    return paging.of(rules.listed(read.tx, retired_too=retired), lambda rule: rule.id)


@router.get("/guidance/candidates")
def list_candidates(read: Read, paging: Paging) -> Page[Candidate]:
    return paging.of(candidates.listed(read.tx), lambda each: each.evidence[0].run_id)


@router.post("/guidance")
def propose_advice(parts: Parts, body: Advice) -> ProposalView:
    filed = advice.propose(parts.engine, body.automation, body.advice)
    with parts.instance.ledger.read() as tx:
        return proposal_views.find(tx, filed.id)


@router.post("/guidance/draft")
def draft_advice(parts: Parts, body: Drafting) -> ProposalView:
    """Answers when the model has."""
    filed = analyst.draft(parts.engine, Coordinator(parts.engine), body.automation)
    with parts.instance.ledger.read() as tx:
        return proposal_views.find(tx, filed.id)


@router.post("/guidance/{id}/retire")
def retire_advice(parts: Parts, id: str) -> Rule:
    with parts.instance.ledger.write() as tx:
        return rules.retire(tx, id)


@router.get("/preferences")
def list_preferences(read: Read, paging: Paging) -> Page[Profile]:
    found = preferences.profiles(read.tx)
    return paging.of(found, lambda each: derive_id(*vars(each.scope).values()))


@router.post("/runs/{id}/feedback")
def give_feedback(parts: Parts, id: str, body: Feedback) -> Profile:
    with parts.engine.write() as ctx:
        return preferences.feedback(ctx, id, body.preference)


@router.post("/preferences/choose")
def choose_preference(parts: Parts, body: Choosing) -> Profile:
    with parts.engine.write() as ctx:
        scope = resolve_scope(Path(body.workspace), body.preset, ctx.config)
        return preferences.choose(ctx, scope, body.preference)


@router.post("/preferences/pause")
def pause_preferences(parts: Parts, body: Pausing) -> Profile:
    with parts.instance.ledger.write() as tx:
        return preferences.set_paused(tx, body.scope(), paused=body.paused)


@router.post("/preferences/roll-back")
def roll_preference_back(parts: Parts, body: RollingBack) -> Profile:
    with parts.instance.ledger.write() as tx:
        return preferences.roll_back(tx, body.scope(), body.key)


@router.post("/runs/{id}/promote")
def promote_run(parts: Parts, id: str, body: Promoting) -> ProposalView:
    """Propose that a run which you judged achieved becomes a recurring automation."""
    with parts.engine.write() as ctx:
        return proposal_views.find(ctx.tx, proposed.propose(ctx, id, body.schedule, body.id).id)


@router.get("/promotions")
def list_promotions(read: Read, paging: Paging) -> Page[Promotion]:
    return paging.of(trials.listed(read.tx), lambda promotion: promotion.id)


@router.get("/promotions/trials")
def list_trials(read: Read, paging: Paging) -> Page[Trial]:
    """Those under way, each with whether it awaits the owner's verdict."""
    return paging.of(list(trials.under_way(read.tx).values()), lambda trial: trial.automation_id)


@router.get("/goals")
def list_goals(read: Read, paging: Paging) -> Page[GoalView]:
    return paging.of(goals.listed(read.tx), lambda goal: goal.id)


@router.post("/goals/{id}/reject")
def stop_responding(parts: Parts, id: str) -> GoalView:
    with parts.engine.write() as ctx:
        return goals.reject(ctx, id)


@router.post("/goals/{id}/close")
def close_goal(parts: Parts, id: str) -> GoalView:
    with parts.engine.write() as ctx:
        return goals.close(ctx, id)
