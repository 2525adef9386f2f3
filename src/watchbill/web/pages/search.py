"""Searching names, prompts and outputs."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from watchbill.automations.runs import history
from watchbill.automations.views import search
from watchbill.web.paging import Cursor, Number, page_of
from watchbill.web.parts import Read
from watchbill.web.rendering import render

router = APIRouter()

FOUND_A_PAGE = 20


@router.get("/search")
def find(
    read: Read,
    q: Annotated[str, Query(max_length=200)] = "",
    after: Number = None,
    after_id: Cursor = None,
) -> Response:
    """Both lists on the first page. Each then goes on by itself."""
    named = search.automations(
        read.tx, q if after is None else "", FOUND_A_PAGE + 1, after=after_id or ""
    )
    runs = None if after_id else search.outputs(read.tx, q, FOUND_A_PAGE, after=after)
    found = runs.items if runs else ()
    return render(
        read,
        "search",
        q=q,
        automations=page_of(named, FOUND_A_PAGE, lambda each: each.id),
        runs=runs,
        verbatim=history.with_verbatim_output(read.tx, (run.run_id for run in found)),
    )
