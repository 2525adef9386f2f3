"""Pausing: a decision is put to the owner, and each of its options freezes a complete plan."""

import secrets

from watchbill.base.errors import BadInput, Refused, suggest
from watchbill.base.phrases import some
from watchbill.base.userfiles import Source
from watchbill.ledger import Tx
from watchbill.runbooks import fence, store
from watchbill.runbooks.files import reports
from watchbill.runbooks.model import messages
from watchbill.runbooks.model.contract import Contract
from watchbill.runbooks.model.requests import OptionRequest, Pause
from watchbill.runbooks.model.revisions import contract_changes
from watchbill.runbooks.model.runbook import Decision, Option, Runbook, RunbookDetails
from watchbill.runbooks.model.states import State
from watchbill.runbooks.model.status import Status
from watchbill.runbooks.operations import notices
from watchbill.runbooks.operations.handle import RunbookHandle
from watchbill.runbooks.operations.notices import Event, Notice


def pause(handle: RunbookHandle, request: Pause) -> Status:
    request = handle.scrubbed(request)
    details = handle.read(State.EXECUTING)
    paused = prepare(handle, details, request)
    with handle.change(details.runbook) as tx:
        notice = put(tx, handle, details, paused)
    return handle.publish(notice)


def prepare(handle: RunbookHandle, details: RunbookDetails, request: Pause) -> Runbook:
    """The runbook as this pause would leave it. This digests the workspace, and commits nothing."""
    options = tuple(_option(details, each) for each in request.options)
    advised = (request.recommendation or "").casefold()
    decision = Decision(
        id=new_id(),
        reason=request.reason,
        question=request.question,
        options=options,
        recommendation=next((each.id for each in options if each.id.casefold() == advised), None),
        subject=_subject(handle),
    )
    state = State.BLOCKED if request.blocked else State.AWAITING_INSTRUCTION
    return details.runbook.but(state=state, decision=decision)


def put(
    tx: Tx,
    handle: RunbookHandle,
    details: RunbookDetails,
    paused: Runbook,
    actor: str = store.AGENT,
) -> Notice | None:
    """Save the pause, stop Watchbill's own runs in the workspace, and queue the notice."""
    if details.runbook.state is State.FINISHING:
        # The only way out of the Finish Gate, short of completing, is by way of `executing`.
        left = store.save(tx, handle.config, details.runbook.but(state=State.EXECUTING))
        paused = paused.but(generation=left.generation)
    assert paused.decision is not None
    saved = store.save(tx, handle.config, paused)
    store.record(tx, actor, "pause", saved, paused.decision.id)
    store.add_report(tx, handle.key, reports.decision_request(details, paused.decision, tx.now))
    fence.stop_for_pause(tx, saved, handle.config.runbooks.spared)
    event = Event.BLOCKED if saved.state is State.BLOCKED else Event.AWAITING_INSTRUCTION
    text = messages.briefing(saved, driven=details.is_driven)
    return notices.post(tx, handle.config, details, saved, event, text)


def _option(details: RunbookDetails, request: OptionRequest) -> Option:
    target = details.contract.model_dump(mode="json") | request.plan
    contract = Source(f"the plan of option {request.id}").validate(Contract, target)
    if changed := contract_changes(details.contract, contract):
        raise Refused(
            "contract-change",
            f"Option {request.id} changes more than the plan: {some(changed)}.",
            "Describe that in the question. The owner can then ask for a revised contract with"
            " RUNBOOK REVISE.",
        )
    milestones = [each.id for each in contract.milestones]
    for each in request.reopen:
        if each not in milestones:
            message = f"Option {request.id} reopens {each!r}, which is not a milestone."
            raise BadInput("not-found", message, suggest(each, milestones))
    terms = details.revision.terms.but(contract=contract, draft=None)
    return Option(id=request.id, summary=request.summary, terms=terms, reopen=request.reopen)


def _subject(handle: RunbookHandle) -> str | None:
    """A workspace that cannot be digested may be the very blocker, so it prevents no pause."""
    try:
        return handle.files.keep(handle.files.snapshot())
    except Refused:
        return None


def new_id() -> str:
    return f"D-{secrets.token_hex(5)}"
