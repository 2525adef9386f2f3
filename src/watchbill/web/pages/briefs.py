"""Briefs, with each quote in its passage, and the owner's marks of support."""

from typing import Annotated

from fastapi import APIRouter, Form, Response

from watchbill.web.paging import Cursor, page_of
from watchbill.web.parts import Parts, Read
from watchbill.web.rendering import Back, Typed, go_to, render
from watchbill.workflows.brief.findings import holds_a_brief
from watchbill.workflows.brief.support import mark_support
from watchbill.workflows.brief.view import View
from watchbill.workflows.results import outputs, store
from watchbill.workflows.results.records import Support

router = APIRouter()

BRIEFS_A_PAGE = 20


@router.get("/briefs")
def briefs(parts: Parts, read: Read, after: Cursor = None) -> Response:
    found, _ = store.recent_runs(parts.instance.home, BRIEFS_A_PAGE + 1, after)
    page = page_of(found, BRIEFS_A_PAGE, lambda run: run.run_id)
    return render(read, "briefs", page=page)


@router.get("/briefs/{id}")
def brief(parts: Parts, read: Read, id: str) -> Response:
    folder = store.find_folder(parts.instance.home, id)
    run, view, report = folder.run(), None, ""
    if run.value is not None:
        snapshot = folder.stored_input()
        if holds_a_brief(run, snapshot):
            view = View(run, snapshot)
        else:
            report = outputs.markdown(run, snapshot)
    return render(read, "brief", run=run, view=view, report=report)


@router.post("/briefs/{id}/findings/{finding}/mark")
def mark(
    parts: Parts,
    id: str,
    finding: str,
    support: Annotated[Support, Form()],
    note: Annotated[str, Form(max_length=2000)] = "",
    note_shown: Typed = "",
    back: Back = "/",
) -> Response:
    """A note that was not edited is not sent on, so an old page cannot undo a newer one."""
    mark_support(parts.instance.home, id, finding, support, None if note == note_shown else note)
    return go_to(back, "marked")
