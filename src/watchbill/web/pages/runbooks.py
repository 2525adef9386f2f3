"""Runbooks. An answer names its decision, so it cannot reach a later one."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from watchbill.base.userfiles import Source
from watchbill.runbooks.model.requests import Ending
from watchbill.runbooks.model.states import ENDED
from watchbill.runbooks.operations import endings, overview, resumes
from watchbill.web.paging import PAGE_SIZE, Cursor, slice_of
from watchbill.web.parts import Parts
from watchbill.web.rendering import Back, go_to, render

router = APIRouter()

Typed = Annotated[str, Form()]


@router.get("/runbooks")
def runbooks(request: Request, parts: Parts, after: Cursor = None) -> Response:
    with parts.instance.ledger.read() as tx:
        page = slice_of(overview.listed(tx), PAGE_SIZE, after, lambda runbook: runbook.key)
        return render(request, tx, "runbooks", page=page)


@router.get("/runbooks/{key}")
def runbook(request: Request, parts: Parts, key: str) -> Response:
    with parts.instance.ledger.read() as tx:
        found = overview.show(tx, key)
        return render(request, tx, "runbook", runbook=found, has_ended=found.state in ENDED)


@router.post("/runbooks/{key}/resume")
def resume(parts: Parts, key: str, answer: Typed, reopen: Typed = "", back: Back = "/") -> Response:
    resumes.resume(overview.handle(parts.instance, key), answer, reopen.split())
    return go_to(back, "answered")


@router.post("/runbooks/{key}/revise")
def revise(parts: Parts, key: str, decision: Typed, idea: Typed, back: Back = "/") -> Response:
    resumes.revise(overview.handle(parts.instance, key), decision, idea)
    return go_to(back, "revising")


@router.post("/runbooks/{key}/cancel")
def cancel(parts: Parts, key: str, reason: Typed = "", back: Back = "/") -> Response:
    ending = Source("the form").validate(Ending, {"reason": reason.strip() or None})
    endings.cancel(overview.handle(parts.instance, key), ending)
    return go_to(back, "ended")
