"""Telling the owner that a proposal waits, and what became of it."""

from collections.abc import Container

from watchbill.config import Config
from watchbill.config.policy import SubjectKind
from watchbill.delivery import inbox, outbox
from watchbill.delivery.messages import Message, MessageKind
from watchbill.delivery.routes import notice_route
from watchbill.ledger import Tx
from watchbill.policy import proposals
from watchbill.policy.proposals import Change, Proposal, ProposalState
from watchbill.policy.rules import Subject


def ask(tx: Tx, config: Config, change: Change) -> Proposal:
    """File a proposal, and tell the owner of it."""
    expire(tx, config)
    proposal = proposals.file(tx, change, config.proposals.expire_after)
    announce(tx, config, proposal)
    return proposal


def announce(tx: Tx, config: Config, proposal: Proposal) -> None:
    """Post the notice of a pending proposal, or bring its message in the inbox up to date."""
    change = proposal.change
    if change is None:
        return
    waiting = proposal.state is ProposalState.PENDING
    is_withdrawn = proposal.state is ProposalState.WITHDRAWN  # Which may follow an approval.
    how = f"Read it with `watchbill pending {proposal.id}`, then approve or reject it."
    message = Message(
        kind=MessageKind.PROPOSAL,
        about=proposal.id,
        revision=1 if waiting else 2 + is_withdrawn,
        sender=Subject(SubjectKind.SYSTEM, "proposals", change.workspace),
        route=notice_route(tx, config, change.workspace, change.preset),
        title=f"Proposal {proposal.id} is {proposal.state}",
        text=f"{change.summary}.\n{how if waiting else proposal.reason or ''}".strip(),
    )
    if waiting:
        outbox.post(tx, config, [message])
    else:
        inbox.put(tx, [message])
        inbox.read(tx, message.inbox_id)


def void_pending(tx: Tx, config: Config, reason: str, *, but: Container[str | None]) -> None:
    expire(tx, config)
    for proposal in proposals.void_pending(tx, reason, but=but):
        announce(tx, config, proposal)


def expire(tx: Tx, config: Config) -> None:
    """Call before filing or deciding, which would end overdue proposals and tell nobody."""
    for proposal in proposals.expire(tx):
        announce(tx, config, proposal)
