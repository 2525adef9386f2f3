"""The list of automations, and the page of each."""

from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Form, Query, Response

from watchbill.agents.tools import REMEMBER
from watchbill.automations.definitions import applied, description, file_links
from watchbill.automations.incidents import incidents
from watchbill.automations.operations import owner, triggers
from watchbill.automations.runs import history, memory
from watchbill.automations.states import AutomationState, Mode
from watchbill.automations.views import browsing, events, spending, summaries
from watchbill.learning import scorecards, verdicts
from watchbill.learning.promotion import explaining
from watchbill.web.paging import Cursor, Number, page_of
from watchbill.web.parts import Parts, Read
from watchbill.web.rendering import Back, Typed, go_to, render

router = APIRouter()

ROWS_A_PAGE = 25
RUNS_IN_A_ROW = 12
RUNS_CHARTED = 40
WEEKS_SCORED = 4
INCIDENTS_A_PAGE = 20
EVENTS_A_PAGE = 20
SKIPS_SHOWN = 5

Version = Annotated[int | None, Form()]


@router.get("/automations")
def automations(
    read: Read,
    q: Annotated[str, Query(max_length=100)] = "",
    state: AutomationState | None = None,
    after: Cursor = None,
) -> Response:
    found = browsing.automations(read.tx, ROWS_A_PAGE + 1, after=after, containing=q, state=state)
    listed = [summaries.summarise(each, times=1) for each in found]
    return render(
        read,
        "automations",
        page=page_of(listed, ROWS_A_PAGE, lambda each: each.id),
        results={each.id: browsing.last_results(read.tx, each.id, RUNS_IN_A_ROW) for each in found},
        troubles=browsing.troubles(read.tx, found),
        links=file_links.look(read.tx, found),
        q=q,
        state=state,
    )


@router.get("/incidents")
def open_incidents(read: Read, after: Cursor = None) -> Response:
    found = browsing.open_incidents(read.tx, INCIDENTS_A_PAGE + 1, after=after)
    page = page_of(found, INCIDENTS_A_PAGE, lambda incident: incident.automation_id)
    stopped = browsing.stopped(read.tx, (incident.automation_id for incident in found))
    return render(
        read,
        "incidents",
        page=page,
        stopped=stopped,
        failures=browsing.last_failures(read.tx, found),
    )


@router.get("/automations/{id}")
def automation(read: Read, id: str, after: Number = None) -> Response:
    if incidents.queue_of(id):  # Where the notice of a queue's incident leads.
        return go_to("/incidents")
    tx = read.tx
    if (name := history.whose(tx, id)) not in applied.by_id(tx, [name]):
        return go_to(f"/runs?{urlencode({'automation': name})}")  # Only ever run from its file.
    found = browsing.automation(tx, name, deleted=True)
    definitions = [found.definition] if found.definition else []
    runs = history.ended(tx, RUNS_CHARTED, automation_id=name)
    waiting = events.waiting(tx, name, EVENTS_A_PAGE + 1, after=after or 0)
    return render(
        read,
        "automation",
        link=file_links.look(tx, [found]).get(name),
        events=page_of(waiting, EVENTS_A_PAGE, lambda event: event.seq),
        skips=history.skipped(tx, name, SKIPS_SHOWN),
        notes=memory.find(tx, name).notes,
        remembers=any(REMEMBER in each.tools for each in definitions),
        automation=summaries.summarise(found),
        why=explaining.explain(tx, found),
        terms=[row for each in definitions for row in description.rows(each, read.config)],
        budgets=spending.of_automations(tx, read.config, definitions),
        live=history.live(tx, name, RUNS_IN_A_ROW),
        runs=runs,
        objectives=verdicts.objectives(tx, (run.run_id for run in runs)),
        verbatim=history.with_verbatim_output(tx, (run.run_id for run in runs)),
        troubles=browsing.troubles(tx, [found]),
        stopped=name in browsing.stopped(tx, [name]),
        places=RUNS_CHARTED,
        scorecards=scorecards.of_one(tx, name, periods=WEEKS_SCORED),
    )


@router.post("/automations/{id}/pause")
def pause(parts: Parts, id: str, version: Version = None, back: Back = "/") -> Response:
    owner.set_state(parts.engine, id, AutomationState.PAUSED, version)
    return go_to(back, "paused")


@router.post("/automations/{id}/resume")
def resume(parts: Parts, id: str, version: Version = None, back: Back = "/") -> Response:
    owner.set_state(parts.engine, id, AutomationState.ACTIVE, version)
    return go_to(back, "resumed")


@router.post("/automations/{id}/memory")
def set_note(
    parts: Parts,
    id: str,
    name: Typed,
    text: Typed = "",
    back: Back = "/",
) -> Response:
    with parts.instance.ledger.write() as tx:
        memory.edit(tx, browsing.automation(tx, id).id, name, text.replace("\r\n", "\n"))
    return go_to(back, "saved")


@router.post("/automations/{id}/memory/clear")
def clear_memory(parts: Parts, id: str, back: Back = "/") -> Response:
    with parts.instance.ledger.write() as tx:
        memory.clear(tx, browsing.automation(tx, id, deleted=True).id)
    return go_to(back, "saved")


@router.post("/automations/{id}/run")
def run_now(parts: Parts, id: str, mode: Annotated[Mode, Form()] = Mode.PRODUCTION) -> Response:
    return go_to(f"/runs/{triggers.run_now(parts.engine, id, mode, None).run_id}", "queued")


@router.post("/automations/{id}/probe")
def probe(parts: Parts, id: str) -> Response:
    return go_to(f"/runs/{triggers.probe_now(parts.engine, id, None).run_id}", "queued")
