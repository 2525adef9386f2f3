"""Searching. A text matches if it holds each word of `q`, in any letter case."""

from typing import Annotated

from fastapi import APIRouter, Query

from watchbill.automations.views import search
from watchbill.automations.views.search import FoundAutomation, FoundRuns
from watchbill.web.paging import PAGE_SIZE, Cursor, Limit, Number, Page, page_of
from watchbill.web.parts import Read

router = APIRouter()

Words = Annotated[str, Query(max_length=200)]


@router.get("/search/automations")
def search_automations(
    read: Read, q: Words = "", limit: Limit = PAGE_SIZE, after: Cursor = None
) -> Page[FoundAutomation]:
    """In ids, names and prompts."""
    found = search.automations(read.tx, q, limit + 1, after=after or "")
    return page_of(found, limit, lambda each: each.id)


@router.get("/search/runs")
def search_runs(
    read: Read, q: Words = "", limit: Limit = PAGE_SIZE, after: Number = None
) -> FoundRuns:
    """In outputs, newest first."""
    return search.outputs(read.tx, q, limit, after=after)
