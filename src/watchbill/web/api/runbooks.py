"""Runbooks, and the owner's answers to them. Their drafts are approved as proposals."""

from fastapi import APIRouter

from watchbill.runbooks.model.requests import Ending, Idea
from watchbill.runbooks.model.status import Status
from watchbill.runbooks.operations import endings, overview, resumes
from watchbill.runbooks.operations.overview import Listed, Overview
from watchbill.web.api.bodies import Body
from watchbill.web.paging import Page, Paging
from watchbill.web.parts import Parts, Read

router = APIRouter()


class Answer(Body):
    answer: str
    """`D-...:OPTION`, `D-...:none`, or an approved revision `R-...`."""
    reopen: tuple[str, ...] = ()


class Revising(Idea, Body):
    decision: str


@router.get("/runbooks")
def list_runbooks(read: Read, paging: Paging) -> Page[Listed]:
    return paging.of(overview.listed(read.tx), lambda runbook: runbook.key)


@router.get("/runbooks/{key}")
def show_runbook(read: Read, key: str) -> Overview:
    return overview.show(read.tx, key)


@router.post("/runbooks/{key}/resume")
def resume_runbook(parts: Parts, key: str, body: Answer) -> Status:
    return resumes.resume(overview.handle(parts.instance, key), body.answer, body.reopen)


@router.post("/runbooks/{key}/revise")
def revise_runbook(parts: Parts, key: str, body: Revising) -> Status:
    return resumes.revise(overview.handle(parts.instance, key), body.decision, body.idea)


@router.post("/runbooks/{key}/cancel")
def cancel_runbook(parts: Parts, key: str, body: Ending | None = None) -> Status:
    return endings.cancel(overview.handle(parts.instance, key), body or Ending())
