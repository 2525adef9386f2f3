"""Runbooks. An answer names its decision, so it cannot reach a later one."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, Response

from watchbill.base.userfiles import Source
from watchbill.runbooks.model.requests import Ending
from watchbill.runbooks.model.runbook import Report
from watchbill.runbooks.model.states import ENDED
from watchbill.runbooks.operations import endings, overview, resumes
from watchbill.web.paging import Paging
from watchbill.web.parts import Parts, Read
from watchbill.web.rendering import Back, Typed, go_to, render

router = APIRouter()


_LINK_TO_A_FILE = re.compile(r" \(\[(\S{1,200}\.md)\]\(\1\)\)$", re.MULTILINE)


@router.get("/runbooks")
def runbooks(read: Read, paging: Paging) -> Response:
    page = paging.of(overview.listed(read.tx), lambda runbook: runbook.key)
    return render(read, "runbooks", page=page)


@router.get("/runbooks/{key}")
def runbook(parts: Parts, read: Read, key: str) -> Response:
    found = overview.show(parts.instance, key)
    return render(read, "runbook", runbook=found, has_ended=found.state in ENDED, body_of=_body)


def _body(report: Report) -> str:
    """Less its headline, and its links to the files beside it, which a page cannot follow."""
    return _LINK_TO_A_FILE.sub("", report.text.partition("\n")[2])


@router.post("/runbooks/{key}/resume")
def resume(
    parts: Parts,
    key: str,
    answer: Typed,
    reopen: Typed = "",
    drop_revision: Annotated[bool, Form()] = False,
    back: Back = "/",
) -> Response:
    handle = overview.handle(parts.instance, key)
    resumes.resume(handle, answer, reopen.split(), drop_revision=drop_revision)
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


@router.post("/runbooks/{key}/forget-jobs")
def forget_jobs(parts: Parts, key: str, back: Back = "/") -> Response:
    endings.forget_jobs(overview.handle(parts.instance, key))
    return go_to(back, "noted")


@router.post("/runbooks/{key}/release")
def release(parts: Parts, key: str, back: Back = "/") -> Response:
    endings.release(overview.handle(parts.instance, key))
    return go_to(back, "released")
