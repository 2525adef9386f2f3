"""A run's work on one page, with all that the owner can do about it."""

from typing import Annotated

from fastapi import APIRouter, Form, Response
from starlette.responses import PlainTextResponse

from watchbill.app import decisions
from watchbill.base.errors import BadInput, Refused
from watchbill.changes.diffs import FileDiff
from watchbill.changes.held_calls import CallState
from watchbill.delivery import inbox
from watchbill.policy.proposals import ProposalState
from watchbill.review import lookup, overview
from watchbill.web import patches
from watchbill.web.parts import Parts, Read
from watchbill.web.rendering import Typed, go_to, render

router = APIRouter()

Reason = Annotated[str, Form(max_length=1000)]


@router.get("/review/{id}")
def review(parts: Parts, read: Read, id: str) -> Response:
    try:
        run_id = decisions.run_of(parts, id)
    except lookup.NoWork as none:  # As after a dry run, whose own page has its changes.
        return go_to(f"/runs/{none.run_id}")
    inbox.note_opened(parts.instance, run_id)
    files: list[FileDiff] = []
    no_diff = None
    try:
        files = lookup.diff(parts.instance, run_id)
    except Refused as refusal:
        no_diff = refusal
    return render(
        read,
        "review",
        review=overview.of(read.tx, run_id),
        files=files,
        groups=patches.grouped(files),
        no_diff=no_diff,
    )


@router.get("/review/{id}/files/{place}")
def one_file(parts: Parts, read: Read, id: str, place: int) -> Response:
    files = lookup.diff(parts.instance, id)
    if not 0 <= place < len(files):
        raise BadInput("not-found", "The run changed no such file.", "Go back to its page.")
    return render(read, "review_file", file=files[place], id=id)


@router.get("/review/{id}/patch")
def patch(parts: Parts, id: str) -> Response:
    cut = "\n[Cut short, since it is too long.]\n"
    files = lookup.diff(parts.instance, id)
    return PlainTextResponse("".join(file.patch + cut * file.is_cut for file in files))


@router.post("/review/{id}/approve")
def approve(
    parts: Parts,
    id: str,
    *,
    waiting_calls: Annotated[int, Form()],
    digest: Annotated[str | None, Form()] = None,
    unverified: Annotated[bool, Form()] = False,
    leave_out: Annotated[tuple[int, ...], Form()] = (),
) -> Response:
    decided = decisions.approve(
        parts,
        decisions.run_of(parts, id),
        digest,
        unverified=unverified,
        leave_out=leave_out,
        waiting_calls=waiting_calls,
    )
    calls = decided.decision.calls if decided.decision else ()
    done = "approved" if decided.state is ProposalState.APPROVED else None
    if any(call.state in (CallState.FAILED, CallState.UNKNOWN) for call in calls):
        done = "call-failed"
    return go_to(f"/review/{decided.run_id}", done)


@router.post("/review/{id}/reject")
def reject(parts: Parts, id: str, reason: Reason = "") -> Response:
    decided = decisions.reject(parts, decisions.run_of(parts, id), reason.strip() or None)
    is_done = decided.state is ProposalState.REJECTED
    return go_to(f"/review/{decided.run_id}", "rejected" if is_done else None)


@router.post("/review/{id}/continue")
def ask_for_changes(parts: Parts, id: str, key: Typed, message: Typed = "") -> Response:
    run = decisions.ask_for_changes(parts, id, message.replace("\r\n", "\n"), key)
    return go_to(f"/runs/{run.run_id}", "queued")


@router.post("/review/{id}/undo")
def undo(parts: Parts, id: str, reason: Reason = "") -> Response:
    return go_to(f"/review/{decisions.undo(parts, id, reason.strip() or None).run_id}", "undone")
