"""Runs, and the owner's verdicts on them."""

from typing import Annotated

from fastapi import APIRouter, Query

from watchbill.automations.operations import owner
from watchbill.automations.runs import history
from watchbill.automations.runs.history import FullRun, Progress, Run
from watchbill.automations.views import live
from watchbill.automations.views.live import Live
from watchbill.learning import judging
from watchbill.learning.states import Verdict
from watchbill.learning.verdicts import Standing
from watchbill.ledger.schema import storable
from watchbill.web.api.bodies import Body
from watchbill.web.paging import PAGE_SIZE, Cursor, Limit, Page, page_of
from watchbill.web.parts import Parts, Read

router = APIRouter()


class Judgement(Body):
    verdict: Verdict
    comment: str = ""
    revision: int | None = None
    """The revision that you saw. A verdict given since then stands beside this one."""


class Journal(Progress):
    live: Live | None
    """What it has used of its limits, or what it waits for. None once it has ended."""


@router.get("/runs")
def list_runs(
    read: Read,
    automation: str | None = None,
    unsuccessful: bool = False,
    limit: Limit = PAGE_SIZE,
    after: Cursor = None,
) -> Page[Run]:
    """Those that have ended, newest first."""
    whose = storable(automation) if automation else None
    found = history.ended(
        read.tx, limit + 1, automation_id=whose, after=after, unsuccessful=unsuccessful
    )
    return page_of(found, limit, lambda run: run.run_id)


@router.get("/queue")
def list_live_runs(read: Read, limit: Limit = PAGE_SIZE) -> list[Run]:
    """The first of those that are running or waiting."""
    return history.live(read.tx, None, limit)[::-1]


@router.get("/runs/{id}")
def show_run(read: Read, id: str) -> FullRun:
    return history.full(read.tx, history.expand_id(read.tx, id))


@router.get("/runs/{id}/journal")
def read_journal(
    read: Read, id: str, after: Annotated[int, Query(ge=0, lt=2**63)] = 0, limit: Limit = PAGE_SIZE
) -> Journal:
    """The lines whose `seq` is above `after`. To follow a run, send the last `seq` that you got."""
    run_id = history.expand_id(read.tx, id)
    progress = history.progress(read.tx, run_id, after, limit)
    return Journal(**dict(progress), live=live.of(read.tx, read.config, run_id))


@router.post("/runs/{id}/cancel")
def cancel_run(parts: Parts, id: str) -> FullRun:
    return owner.cancel(parts.engine, id)


@router.get("/runs/{id}/verdict")
def show_verdict(read: Read, id: str) -> Standing:
    return judging.look_up(read.tx, id)


@router.post("/runs/{id}/verdict")
def give_verdict(parts: Parts, id: str, body: Judgement) -> Standing:
    return judging.judge(
        parts.engine, id, body.verdict, comment=body.comment, saw_revision=body.revision
    )
