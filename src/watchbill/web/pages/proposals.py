"""Reading and deciding proposals. An approval carries the digest of what the page showed."""

from typing import Annotated

from fastapi import APIRouter, Form, Response

from watchbill.app import decisions, proposal_views
from watchbill.app.proposal_views import ProposalView
from watchbill.policy.proposals import ProposalState
from watchbill.review import lookup
from watchbill.runbooks.operations import overview
from watchbill.web.parts import Parts, Read
from watchbill.web.rendering import Back, Typed, go_to, render

router = APIRouter()

MOST_ENDED = 20


@router.get("/proposals")
def proposals(read: Read) -> Response:
    pending = proposal_views.pending(read.tx)
    ended = proposal_views.ended_lately(read.tx, len(pending) + MOST_ENDED)
    runbooks = overview.asking(read.tx)
    return render(read, "proposals", proposals=pending, runbooks=runbooks, ended=ended)


@router.get("/proposals/{id}")
def proposal(read: Read, id: str) -> Response:
    if held := lookup.work_of(read.tx, lookup.meant(read.tx, id)):
        return go_to(f"/review/{held.work.run_id}")
    return render(read, "proposal", proposal=proposal_views.find(read.tx, id))


@router.post("/proposals/{id}/approve")
def approve(parts: Parts, id: str, digest: Typed, back: Back = "/") -> Response:
    decided = decisions.approve(parts, id, digest, past_failure=False)
    return _outcome(decided, ProposalState.APPROVED, back)


@router.post("/proposals/{id}/reject")
def reject(
    parts: Parts, id: str, reason: Annotated[str, Form(max_length=1000)] = "", back: Back = "/"
) -> Response:
    decided = decisions.reject(parts, id, reason.strip() or None)
    return _outcome(decided, ProposalState.REJECTED, back)


def _outcome(decided: ProposalView, wanted: ProposalState, back: str) -> Response:
    """When it ended otherwise, its own page says how."""
    return go_to(back, wanted) if decided.state is wanted else go_to(f"/proposals/{decided.id}")
