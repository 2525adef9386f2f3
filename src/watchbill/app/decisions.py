"""The owner's side of proposals, of every kind: reading them and deciding them."""

from datetime import datetime

from watchbill.app.assembly import Assembly
from watchbill.automations.operations import proposed
from watchbill.base.records import Record
from watchbill.delivery import approvals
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
    expires_at: datetime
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


def pending(tx: Tx) -> list[ProposalView]:
    return [_view(proposal, tx.now) for proposal in proposals.pending(tx)]


def ended_lately(tx: Tx, limit: int) -> list[ProposalView]:
    views = (_view(proposal, tx.now) for proposal in proposals.recent(tx, limit))
    return [view for view in views if view.state is not ProposalState.PENDING]


def find(tx: Tx, typed: str) -> ProposalView:
    return _view(proposals.get(tx, typed), tx.now)


def approve(assembly: Assembly, typed: str, shown_digest: str | None) -> ProposalView:
    config = assembly.instance.config.load()
    with assembly.instance.ledger.write() as tx:
        approvals.expire(tx, config)
        proposal = proposals.approve(tx, typed, assembly.appliers, shown_digest)
        approvals.announce(tx, config, proposal)
    return _view(proposal, tx.now)


def reject(assembly: Assembly, typed: str, reason: str | None) -> ProposalView:
    config = assembly.instance.config.load()
    reason = assembly.instance.secrets().redact(reason)
    with assembly.instance.ledger.write() as tx:
        approvals.expire(tx, config)
        proposal = proposals.reject(tx, typed, reason)
        approvals.announce(tx, config, proposal)
    return _view(proposal, tx.now)


def _view(proposal: Proposal, now: datetime) -> ProposalView:
    known = vars(proposal) | dict(proposal.change or {})
    shown = {name: known[name] for name in ProposalView.model_fields if name in known}
    will_run = proposal.state is ProposalState.PENDING or (
        proposal.state is ProposalState.APPROVED and proposal.decided_at == now
    )
    if proposal.change and will_run:
        shown["next_times"] = proposed.next_times(proposal.change, now)
    return ProposalView(**shown)
