"""A run's work: reading it and deciding it. `id` may also be a proposal's or a runbook's."""

from fastapi import APIRouter

from watchbill.app import decisions
from watchbill.app.proposal_views import ProposalView
from watchbill.automations.runs.history import FullRun
from watchbill.changes.diffs import FileDiff
from watchbill.review import lookup, overview
from watchbill.review.overview import Review
from watchbill.review.undoing import Undone
from watchbill.web.api.bodies import Body
from watchbill.web.api.owner import Because
from watchbill.web.api.triggers import Key
from watchbill.web.parts import Parts, Read

router = APIRouter()


class Landing(Body):
    digest: str | None = None
    """That of the review which you read. Work that was never proposed has none."""
    unverified: bool = False
    """Land it though its check does not pass."""
    leave_out: tuple[int, ...] = ()
    """The numbers of held calls that are not to be made."""
    waiting_calls: int | None = None
    """How many calls you saw waiting. Those behind a call that failed are made only with it."""


class Changes(Body):
    message: str = ""


@router.get("/runs/{id}/review")
def show_review(read: Read, id: str) -> Review:
    return overview.of(read.tx, id)


@router.get("/runs/{id}/diff")
def show_diff(parts: Parts, id: str) -> list[FileDiff]:
    """File by file. Those that the check depends on come first."""
    return lookup.diff(parts.instance, id)


@router.post("/runs/{id}/approve")
def approve_work(parts: Parts, id: str, body: Landing | None = None) -> ProposalView:
    terms, run_id = dict(body or Landing()), decisions.run_of(parts, id)
    return decisions.approve(parts, run_id, terms.pop("digest"), past_failure=False, **terms)


@router.post("/runs/{id}/reject")
def reject_work(parts: Parts, id: str, body: Because | None = None) -> ProposalView:
    return decisions.reject(parts, decisions.run_of(parts, id), (body and body.reason) or None)


@router.post("/runs/{id}/continue", status_code=202)
def continue_run(parts: Parts, id: str, body: Changes | None = None, key: Key = None) -> FullRun:
    """Queue a run that goes on from this one, and is told the message."""
    return decisions.ask_for_changes(parts, id, body.message if body else "", key)


@router.post("/runs/{id}/undo")
def undo_work(parts: Parts, id: str, body: Because | None = None) -> Undone:
    return decisions.undo(parts, id, (body and body.reason) or None)
