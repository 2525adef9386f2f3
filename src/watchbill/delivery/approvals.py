"""Telling the owner that a proposal waits, and what became of it."""

from watchbill.config import Config
from watchbill.config.delivery import INBOX
from watchbill.config.policy import SubjectKind
from watchbill.delivery import inbox, outbox
from watchbill.delivery.messages import Message, MessageKind
from watchbill.delivery.routes import route_to
from watchbill.ledger import Tx
from watchbill.policy import owners, proposals
from watchbill.policy.proposals import Proposal, ProposalState
from watchbill.policy.rules import Subject


def announce(tx: Tx, config: Config, proposal: Proposal) -> None:
    """Post the notice of a pending proposal, or bring its message in the inbox up to date."""
    change = proposal.change
    if change is None:
        return
    waiting = proposal.state is ProposalState.PENDING
    channel = config.approvals_to or INBOX
    how = f"Read it with `watchbill pending {proposal.id}`, then approve or reject it."
    message = Message(
        kind=MessageKind.PROPOSAL,
        about=proposal.id,
        revision=1 if waiting else 2,
        sender=Subject(SubjectKind.SYSTEM, "proposals", change.workspace),
        route=route_to(channel, config, owners.current(tx), change.workspace, change.preset),
        title=f"Proposal {proposal.id} is {proposal.state}",
        text=f"{change.summary}. {how if waiting else proposal.reason or ''}".strip(),
    )
    if waiting:
        outbox.post(tx, config, [message])
    else:
        inbox.put(tx, [message])
        inbox.read(tx, message.inbox_id)


def expire(tx: Tx, config: Config) -> None:
    for proposal in proposals.expire(tx):
        announce(tx, config, proposal)
