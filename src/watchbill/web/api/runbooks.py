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
    drop_revision: bool = False
    """Needed for an option, while there is an approved revision."""


class Revising(Idea, Body):
    decision: str


@router.get("/runbooks")
def list_runbooks(read: Read, paging: Paging) -> Page[Listed]:
    return paging.of(overview.listed(read.tx), lambda runbook: runbook.key)


@router.get("/runbooks/{key}")
def show_runbook(parts: Parts, key: str) -> Overview:
    return overview.show(parts.instance, key)


@router.post("/runbooks/{key}/resume")
def resume_runbook(parts: Parts, key: str, body: Answer) -> Status:
    handle = overview.handle(parts.instance, key)
    return resumes.resume(handle, body.answer, body.reopen, drop_revision=body.drop_revision)


@router.post("/runbooks/{key}/revise")
def revise_runbook(parts: Parts, key: str, body: Revising) -> Status:
    return resumes.revise(overview.handle(parts.instance, key), body.decision, body.idea)


@router.post("/runbooks/{key}/cancel")
def cancel_runbook(parts: Parts, key: str, body: Ending | None = None) -> Status:
    return endings.cancel(overview.handle(parts.instance, key), body or Ending())


@router.post("/runbooks/{key}/forget-jobs")
def forget_jobs(parts: Parts, key: str) -> Status:
    return endings.forget_jobs(overview.handle(parts.instance, key))


@router.post("/runbooks/{key}/release")
def release_conversations(parts: Parts, key: str) -> Status:
    return endings.release(overview.handle(parts.instance, key))
