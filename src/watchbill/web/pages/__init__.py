"""The console's pages. Every change is a form."""

from fastapi import APIRouter

from watchbill.web.pages import (
    automations,
    briefs,
    editor,
    home,
    inbox,
    learning,
    oversight,
    proposals,
    recovery,
    review,
    runbooks,
    runs,
    search,
    signing_in,
)

router = APIRouter()
for _module in (
    *(home, proposals, review, inbox, automations, editor, search, runs),
    *(runbooks, briefs, learning, recovery, oversight, signing_in),
):
    router.include_router(_module.router)
