"""The list of runs, the page of each, and the owner's verdict."""

from typing import Annotated

from fastapi import APIRouter, Form, Response

from watchbill.automations.definitions import description
from watchbill.automations.definitions.definition import WorkflowWork
from watchbill.automations.operations import owner
from watchbill.automations.runs import history, origins, tasks
from watchbill.automations.runs.history import FullRun
from watchbill.automations.states import explain_skip
from watchbill.automations.views import endings, live, timeline
from watchbill.delivery import inbox
from watchbill.learning import judging, verdicts
from watchbill.learning.preferences import owner as preferences
from watchbill.learning.preferences.catalog import CATALOG
from watchbill.ledger.schema import storable
from watchbill.web import steps
from watchbill.web.paging import PAGE_SIZE, Cursor, page_of
from watchbill.web.parts import Parts, Read
from watchbill.web.rendering import Back, Typed, go_to, render

router = APIRouter()

MOST_LIVE = 100
STEPS_A_PAGE = 100
"""A long journal drops its oldest steps a page at a time, and so seldom moves under a reader."""


@router.get("/runs")
def runs(
    read: Read,
    automation: str = "",
    unsuccessful: bool = False,
    last_day: bool = False,
    after: Cursor = None,
) -> Response:
    whose = storable(automation) or None
    found = history.ended(
        read.tx,
        PAGE_SIZE + 1,
        automation_id=whose,
        after=after,
        unsuccessful=unsuccessful,
        with_cancelled=not unsuccessful,
        since=read.tx.now - timeline.PAST if last_day else None,
    )
    return render(
        read,
        "runs",
        page=page_of(found, PAGE_SIZE, lambda run: run.run_id),
        live=[] if after or unsuccessful or last_day else history.live(read.tx, whose, MOST_LIVE),
        objectives=verdicts.objectives(read.tx, (run.run_id for run in found)),
        verbatim=history.with_verbatim_output(read.tx, (run.run_id for run in found)),
        live_count=tasks.count(read.tx, whose),
        automation=whose,
        unsuccessful=unsuccessful,
        last_day=last_day,
    )


@router.get("/runs/{id}")
def run(parts: Parts, read: Read, id: str, all_steps: bool = False) -> Response:
    with parts.instance.ledger.read() as tx:
        id = origins.expand_id(tx, id)
        if origins.left_by_runbook(tx, id):
            return go_to(f"/review/{id}")
    inbox.note_opened(parts.instance, id)
    tx = read.tx
    payload = origins.event_of(tx, id)
    if skip := history.find_skipped(tx, id):
        cause, remedy = explain_skip(skip.reason, skip.automation_id)
        return render(
            read, "skipped_run", id=id, skip=skip, cause=cause, remedy=remedy, payload=payload
        )
    found = history.full(tx, id)
    definition, told = found.definition, steps.steps(found.journal)
    earlier = 0 if all_steps else max(0, len(told) // STEPS_A_PAGE - 1) * STEPS_A_PAGE
    return render(
        read,
        "run",
        run=found,
        live=live.of(tx, read.config, id),
        steps=told[earlier:],
        earlier=earlier,
        origin=origins.find(tx, id),
        outcome=endings.outcome_words(found),
        standing=verdicts.standing(tx, found),
        terms=description.rows_of_run(definition, read.config, found.mode) if definition else [],
        payload=payload,
        brief_id=_brief_id(found),
        catalog=CATALOG,
    )


@router.post("/runs/{id}/verdict")
def give_verdict(
    parts: Parts,
    id: str,
    verdict: Typed,
    comment: Typed = "",
    revision: Annotated[int | None, Form()] = None,
    back: Back = "/",
) -> Response:
    standing = judging.judge(parts.engine, id, verdict, comment=comment, saw_revision=revision)
    with parts.instance.ledger.write() as tx:
        inbox.mark_result_read(tx, standing.run_id)
    return go_to(f"/runs/{standing.run_id}") if standing.conflict else go_to(back, "judged")


@router.post("/runs/{id}/feedback")
def give_feedback(parts: Parts, id: str, preference: Typed, back: Back = "/") -> Response:
    with parts.engine.write() as ctx:
        profile = preferences.feedback(ctx, id, preference)
    if preferences.is_in_force(profile, preference):
        return go_to(back, "in-use")
    return go_to("/preferences", "noted")  # Which says what it still takes.


@router.post("/runs/{id}/cancel")
def cancel(parts: Parts, id: str, back: Back = "/") -> Response:
    owner.cancel(parts.engine, id)
    return go_to(back, "cancelled")


def _brief_id(run: FullRun) -> object:
    is_workflow = run.definition and isinstance(run.definition.work, WorkflowWork)
    return run.data.get("run_id") if is_workflow and isinstance(run.data, dict) else None
