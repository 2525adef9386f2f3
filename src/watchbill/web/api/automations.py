"""Automations, their incidents and budgets, and the timeline."""

from typing import Annotated

from fastapi import APIRouter, Query

from watchbill.app.assembly import Assembly
from watchbill.automations.incidents.incidents import Incident
from watchbill.automations.operations import owner
from watchbill.automations.runs import activity
from watchbill.automations.runs.activity import Activity
from watchbill.automations.states import AutomationState
from watchbill.automations.views import (
    browsing,
    events,
    spending,
    summaries,
    timeline,
)
from watchbill.automations.views.events import WaitingEvent
from watchbill.automations.views.explanations import Explanation
from watchbill.automations.views.spending import Spending
from watchbill.automations.views.summaries import Summary
from watchbill.automations.views.timeline import Timeline
from watchbill.learning import scorecards
from watchbill.learning.promotion import explaining
from watchbill.learning.scorecards import Scorecard
from watchbill.web.api.bodies import Body
from watchbill.web.paging import PAGE_SIZE, Cursor, Limit, Number, Page, Paging, page_of
from watchbill.web.parts import Parts, Read

router = APIRouter()


class Expecting(Body):
    expected_version: int | None = None


@router.get("/automations")
def list_automations(
    read: Read,
    q: Annotated[str, Query(max_length=100, description="A part of the id.")] = "",
    state: AutomationState | None = None,
    limit: Limit = PAGE_SIZE,
    after: Cursor = None,
) -> Page[Summary]:
    found = browsing.automations(read.tx, limit + 1, after=after, containing=q, state=state)
    return page_of([summaries.summarise(each, times=1) for each in found], limit, lambda s: s.id)


@router.get("/automations/{id}")
def show_automation(read: Read, id: str) -> Summary:
    return summaries.summarise(browsing.automation(read.tx, id, deleted=True))


@router.get("/automations/{id}/why")
def explain_automation(read: Read, id: str) -> Explanation:
    return explaining.explain(read.tx, browsing.automation(read.tx, id, deleted=True))


@router.get("/automations/{id}/events")
def list_waiting_events(
    read: Read, id: str, limit: Limit = PAGE_SIZE, after: Number = None
) -> Page[WaitingEvent]:
    """Those that have not begun, in the order in which they will run."""
    name = browsing.automation(read.tx, id).id
    found = events.waiting(read.tx, name, limit + 1, after=after or 0)
    return page_of(found, limit, lambda event: event.seq)


@router.get("/automations/{id}/scorecards")
def score_automation(read: Read, id: str, per: str = "week", periods: int = 4) -> list[Scorecard]:
    """One for each scope in which it has run."""
    found = browsing.automation(read.tx, id, deleted=True)
    return scorecards.of_one(read.tx, found.id, per=per, periods=periods)


@router.get("/automations/{id}/budget")
def show_budget(read: Read, id: str) -> Spending | None:
    definition = browsing.automation(read.tx, id).readable_definition()
    found = spending.of_automations(read.tx, read.config, [definition])
    return next(iter(found), None)


@router.post("/automations/{id}/pause")
def pause_automation(parts: Parts, id: str, body: Expecting | None = None) -> Summary:
    return _set_state(parts, id, AutomationState.PAUSED, body or Expecting())


@router.post("/automations/{id}/resume")
def resume_automation(parts: Parts, id: str, body: Expecting | None = None) -> Summary:
    return _set_state(parts, id, AutomationState.ACTIVE, body or Expecting())


@router.get("/incidents")
def list_incidents(read: Read, limit: Limit = PAGE_SIZE, after: Cursor = None) -> Page[Incident]:
    """The unresolved ones."""
    found = browsing.open_incidents(read.tx, limit + 1, after=after)
    return page_of(found, limit, lambda incident: incident.automation_id)


@router.get("/budgets")
def list_budgets(read: Read, paging: Paging) -> Page[Spending]:
    """The global budgets of config.toml."""
    found = spending.of_shared(read.tx, read.config)
    return paging.of(found, lambda each: each.name)


@router.get("/timeline")
def show_timeline(read: Read, lanes: Limit = 10) -> Timeline:
    return timeline.around_now(read.tx, lanes)


@router.get("/activity")
def show_activity(read: Read) -> Activity:
    """Runs, tokens and cost in the last 24 hours."""
    return activity.since(read.tx, read.tx.now - timeline.PAST)


def _set_state(parts: Assembly, id: str, state: AutomationState, body: Expecting) -> Summary:
    with parts.instance.ledger.read() as tx:
        found = browsing.automation(tx, id)
    return owner.set_state(parts.engine, found.id, state, body.expected_version)
