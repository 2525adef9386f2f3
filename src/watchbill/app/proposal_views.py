"""Proposals of every kind, as the owner is shown them.

Most hold a run's work, so what only the others need is imported late, and `pending` starts sooner.
"""

from datetime import datetime

from watchbill.base.errors import Refused
from watchbill.base.records import Record
from watchbill.changes import store
from watchbill.changes.decisions import Decision
from watchbill.changes.store import Held
from watchbill.changes.work import Work
from watchbill.ledger import Tx
from watchbill.policy import proposals
from watchbill.policy.proposals import Proposal, ProposalState


class ProposalView(Record):
    id: str
    state: ProposalState
    reason: str | None
    """Why it was rejected, or what it conflicted with."""
    digest: str
    filed_at: datetime
    expires_at: datetime | None
    """None for a run's work, which waits until it is decided."""
    decided_at: datetime | None
    kind: str = ""
    action: str = ""
    target: str = ""
    requester: str = ""
    workspace: str = ""
    preset: str = ""
    summary: str = "The stored proposal is damaged."
    diff: str = ""
    next_times: tuple[datetime, ...] = ()
    """When it would run, were it approved now."""
    runbook: str | None = None
    """For a contract or its revision, the key of its runbook."""
    run_id: str | None = None
    work: Work | None = None
    decision: Decision | None = None
    """These three are for a proposal that holds a run's work."""


def pending(tx: Tx) -> list[ProposalView]:
    return [view(tx, proposal) for proposal in proposals.pending(tx)]


def ended_lately(tx: Tx, limit: int) -> list[ProposalView]:
    views = (view(tx, proposal) for proposal in proposals.recent(tx, limit))
    return [each for each in views if each.state is not ProposalState.PENDING]


def find(tx: Tx, typed: str) -> ProposalView:
    """By its own id, or by that of the run whose work it holds."""
    from watchbill.review import lookup

    found = lookup.meant(tx, typed)
    return view(tx, proposal_of(tx, found) if isinstance(found, Held) else found)


def proposal_of(tx: Tx, held: Held) -> Proposal:
    if held.proposal_id is None:
        why = "worked in place" if held.work.edits else "did not succeed"
        message = f"The run {held.work.short_id} {why}, so it has no proposal."
        raise Refused("no-proposal", message, held.decision.words)
    return proposals.get(tx, held.proposal_id)


def view(tx: Tx, proposal: Proposal) -> ProposalView:
    known = vars(proposal) | dict(proposal.change or {})
    shown = {name: known[name] for name in ProposalView.model_fields if name in known}
    will_run = proposal.state is ProposalState.PENDING or (
        proposal.state is ProposalState.APPROVED and proposal.decided_at == tx.now
    )
    if held := store.offered_by(tx, proposal):
        shown |= {"run_id": held.work.run_id, "work": held.work, "decision": held.decision}
    elif proposal.change:
        from watchbill.automations.operations import proposed
        from watchbill.runbooks.operations.approvals import runbook_of

        shown["runbook"] = runbook_of(proposal.change)
        if will_run:
            shown["next_times"] = proposed.next_times(proposal.change, tx.now)
    if proposal.expires_at == proposals.NEVER:
        shown["expires_at"] = None
    return ProposalView(**shown)
