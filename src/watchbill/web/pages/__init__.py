"""The console's pages. Every change is a form."""

from fastapi import APIRouter

from watchbill.web.pages import (
    automations,
    briefs,
    home,
    inbox,
    learning,
    oversight,
    proposals,
    review,
    runbooks,
    runs,
    signing_in,
)

router = APIRouter()
for _module in (
    *(home, proposals, review, inbox, automations, runs),
    *(runbooks, briefs, learning, oversight, signing_in),
):
    router.include_router(_module.router)
