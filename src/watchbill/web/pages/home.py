"""The morning page: what waits, what broke, what ran and what it cost."""

from fastapi import APIRouter, Response

from watchbill.app import health, proposal_views
from watchbill.automations.definitions import applied
from watchbill.automations.runs import activity, tasks
from watchbill.automations.views import browsing, spending, timeline
from watchbill.delivery import inbox
from watchbill.delivery.messages import MessageKind
from watchbill.runbooks.operations import overview
from watchbill.web.cards import cards
from watchbill.web.parts import Read
from watchbill.web.rendering import render

router = APIRouter()

NEWS = (MessageKind.RESULT, MessageKind.NOTICE)
"""Proposals and incidents are shown from their own records."""
MOST_OF_A_KIND = 5
NEWS_SEARCHED = 30
MOST_LANES = 10
MOST_BUDGETS = 6

_SHOWN_OTHERWISE = {"halted", "no-daemon", "tick-stale", "circuit-open", "incident-open"}


@router.get("/")
def home(read: Read) -> Response:
    tx = read.tx
    report = health.report(tx).adding(read.checkups.latest)
    incidents, open_incidents = browsing.pressing_incidents(tx, MOST_OF_A_KIND)
    lanes = timeline.around_now(tx, MOST_LANES)
    near = applied.by_id(tx, (lane.automation_id for lane in lanes.lanes)).values()
    budgets = spending.of_automations(tx, read.config, filter(None, (a.definition for a in near)))
    news = inbox.messages(tx, NEWS_SEARCHED, unread_only=True, kinds=NEWS)
    messages = [each for each in news if each.kind is MessageKind.RESULT][:MOST_OF_A_KIND]
    notices = [each for each in news if each.kind is MessageKind.NOTICE][:MOST_OF_A_KIND]
    return render(
        read,
        "home",
        proposals=proposal_views.pending(tx)[:MOST_OF_A_KIND],
        runbooks=overview.asking(tx),
        incidents=incidents,
        stopped=browsing.stopped(tx, (incident.automation_id for incident in incidents)),
        failures=browsing.last_failures(tx, incidents),
        open_incidents=open_incidents,
        findings=[
            finding
            for finding in report.findings
            if finding.needs_owner and finding.code not in _SHOWN_OTHERWISE
        ],
        messages=cards(tx, messages),
        notices=notices,
        day=activity.since(tx, tx.now - timeline.PAST),
        timeline=lanes,
        live_count=tasks.count(tx),
        budgets=budgets[:MOST_BUDGETS],
        is_new=not lanes.lanes,
    )
