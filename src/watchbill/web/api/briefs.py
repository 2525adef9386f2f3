"""Briefs and other workflow runs, and the owner's marks of support."""

from fastapi import APIRouter
from pydantic import Field

from watchbill.web.api.bodies import Body
from watchbill.web.paging import PAGE_SIZE, Cursor, Limit, Page, page_of
from watchbill.web.parts import Parts
from watchbill.workflows.brief.support import mark_support
from watchbill.workflows.results import store
from watchbill.workflows.results.records import Support, WorkflowRun

router = APIRouter()


class Marking(Body):
    support: Support
    note: str | None = Field(None, max_length=2000)
    """Left out, the mark keeps the note that it had."""


@router.get("/briefs")
def list_briefs(parts: Parts, limit: Limit = PAGE_SIZE, after: Cursor = None) -> Page[WorkflowRun]:
    """The last written to first."""
    found, _ = store.recent_runs(parts.instance.home, limit + 1, after)
    return page_of(found, limit, lambda run: run.run_id)


@router.get("/briefs/{id}")
def show_brief(parts: Parts, id: str) -> WorkflowRun:
    return store.find_folder(parts.instance.home, id).run()


@router.post("/briefs/{id}/findings/{finding}/mark")
def mark_finding(parts: Parts, id: str, finding: str, body: Marking) -> WorkflowRun:
    return mark_support(parts.instance.home, id, finding, body.support, body.note)
