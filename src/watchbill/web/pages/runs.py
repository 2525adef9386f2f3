"""The list of runs, the page of each, and the owner's verdict."""

from typing import Annotated

from fastapi import APIRouter, Form, Response

from watchbill.automations.definitions import applied, description
from watchbill.automations.definitions.definition import WorkflowWork
from watchbill.automations.operations import owner
from watchbill.automations.runs import history, payloads
from watchbill.automations.runs.history import FullRun
from watchbill.automations.views import browsing, endings
from watchbill.delivery import inbox
from watchbill.learning import judging, verdicts
from watchbill.learning.preferences import owner as preferences
from watchbill.learning.preferences.catalog import CATALOG
from watchbill.ledger.schema import storable
from watchbill.web.paging import PAGE_SIZE, Cursor, page_of
from watchbill.web.parts import Parts, Read
from watchbill.web.rendering import Back, go_to, render

router = APIRouter()

MOST_LIVE = 10


@router.get("/runs")
def runs(
    read: Read,
    automation: str = "",
    unsuccessful: bool = False,
    after: Cursor = None,
) -> Response:
    whose = storable(automation) or None
    found = history.ended(
        read.tx, PAGE_SIZE + 1, automation_id=whose, after=after, unsuccessful=unsuccessful
    )
    return render(
        read,
        "runs",
        page=page_of(found, PAGE_SIZE, lambda run: run.run_id),
        live=[] if after or unsuccessful else history.live(read.tx, whose, MOST_LIVE),
        objectives=verdicts.objectives(read.tx, (run.run_id for run in found)),
        automation=whose,
        unsuccessful=unsuccessful,
    )


@router.get("/runs/{id}")
def run(read: Read, id: str) -> Response:
    tx = read.tx
    found = history.full(tx, history.expand_id(tx, id))
    waiting = {} if found.ended_at else applied.by_id(tx, [found.automation_id])
    return render(
        read,
        "run",
        run=found,
        outcome=endings.outcome_words(found),
        standing=verdicts.standing(tx, found),
        terms=description.rows(found.definition, read.config) if found.definition else [],
        payload=payloads.payload_of(tx, found.run_id),
        trouble=browsing.troubles(tx, waiting.values()).get(found.automation_id),
        brief_id=_brief_id(found),
        catalog=CATALOG,
    )


@router.post("/runs/{id}/verdict")
def give_verdict(
    parts: Parts,
    id: str,
    verdict: Annotated[str, Form()],
    comment: Annotated[str, Form()] = "",
    revision: Annotated[int | None, Form()] = None,
    back: Back = "/",
) -> Response:
    standing = judging.judge(parts.engine, id, verdict, comment=comment, saw_revision=revision)
    with parts.instance.ledger.write() as tx:
        inbox.mark_result_read(tx, standing.run_id)
    return go_to(f"/runs/{standing.run_id}") if standing.conflict else go_to(back, "judged")


@router.post("/runs/{id}/feedback")
def give_feedback(
    parts: Parts, id: str, preference: Annotated[str, Form()], back: Back = "/"
) -> Response:
    with parts.engine.write() as ctx:
        preferences.feedback(ctx, id, preference)
    return go_to(back, "noted")


@router.post("/runs/{id}/cancel")
def cancel(parts: Parts, id: str, back: Back = "/") -> Response:
    owner.cancel(parts.engine, id)
    return go_to(back, "cancelled")


def _brief_id(run: FullRun) -> object:
    is_workflow = run.definition and isinstance(run.definition.work, WorkflowWork)
    return run.data.get("run_id") if is_workflow and isinstance(run.data, dict) else None
