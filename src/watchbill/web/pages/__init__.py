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
    runbooks,
    runs,
    signing_in,
)

router = APIRouter()
for _module in (
    *(home, proposals, inbox, automations, runs),
    *(runbooks, briefs, learning, oversight, signing_in),
):
    router.include_router(_module.router)
