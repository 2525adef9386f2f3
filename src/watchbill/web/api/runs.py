"""Runs, and the owner's verdicts on them."""

from fastapi import APIRouter

from watchbill.automations.operations import owner
from watchbill.automations.runs import history
from watchbill.automations.runs.history import FullRun, Run
from watchbill.learning import judging
from watchbill.learning.states import Verdict
from watchbill.learning.verdicts import Standing
from watchbill.ledger.schema import storable
from watchbill.web.api.bodies import Body
from watchbill.web.paging import PAGE_SIZE, Cursor, Limit, Page, page_of
from watchbill.web.parts import Parts

router = APIRouter()


class Judgement(Body):
    verdict: Verdict
    comment: str = ""
    revision: int | None = None
    """The revision that you saw. A verdict given since then stands beside this one."""


@router.get("/runs")
def list_runs(
    parts: Parts,
    automation: str | None = None,
    unsuccessful: bool = False,
    limit: Limit = PAGE_SIZE,
    after: Cursor = None,
) -> Page[Run]:
    """Those that have ended, newest first."""
    whose = storable(automation) if automation else None
    with parts.instance.ledger.read() as tx:
        found = history.ended(
            tx, limit + 1, automation_id=whose, after=after, unsuccessful=unsuccessful
        )
    return page_of(found, limit, lambda run: run.run_id)


@router.get("/queue")
def list_live_runs(parts: Parts, limit: Limit = PAGE_SIZE) -> list[Run]:
    """The first of those that are running or waiting."""
    with parts.instance.ledger.read() as tx:
        return history.live(tx, None, limit)[::-1]


@router.get("/runs/{id}")
def show_run(parts: Parts, id: str) -> FullRun:
    with parts.instance.ledger.read() as tx:
        return history.full(tx, history.expand_id(tx, id))


@router.post("/runs/{id}/cancel")
def cancel_run(parts: Parts, id: str) -> FullRun:
    return owner.cancel(parts.engine, id)


@router.get("/runs/{id}/verdict")
def show_verdict(parts: Parts, id: str) -> Standing:
    with parts.instance.ledger.read() as tx:
        return judging.look_up(tx, id)


@router.post("/runs/{id}/verdict")
def give_verdict(parts: Parts, id: str, body: Judgement) -> Standing:
    return judging.judge(
        parts.engine, id, body.verdict, comment=body.comment, saw_revision=body.revision
    )
