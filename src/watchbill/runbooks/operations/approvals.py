"""The two things that an owner approves: a draft (`A-...`) and a revised contract (`R-...`).

Each is a proposal that freezes the whole terms. Approving one starts nothing. It only lets the
runbook that still names it as its challenge begin, or resume, once.
"""

from collections.abc import Mapping
from pathlib import Path

from watchbill.base.digests import digest_bytes
from watchbill.base.errors import Refused
from watchbill.base.phrases import some
from watchbill.base.records import Record
from watchbill.config import Config
from watchbill.delivery.approvals import announce
from watchbill.ledger import Tx
from watchbill.policy import audit, owners, proposals
from watchbill.policy.proposals import Applier, Change, Proposal, ProposalState
from watchbill.runbooks import store
from watchbill.runbooks.folder import DRAFT, Folder
from watchbill.runbooks.model import drafts, messages, summaries
from watchbill.runbooks.model.revisions import Terms, contract_changes
from watchbill.runbooks.model.runbook import Runbook, RunbookDetails, key_of

START, REVISION = "runbook", "runbook-revision"
START_PREFIX, REVISION_PREFIX = "A", "R"


class Offer(Record):
    terms: Terms
    sha256: str
    """Of the draft's bytes."""


def offered(proposal: Proposal | None) -> Offer | None:
    return Offer.model_validate(proposal.change.payload) if proposal and proposal.change else None


def ask(tx: Tx, config: Config, details: RunbookDetails, runbook: Runbook, offer: Offer) -> None:
    """Save `runbook` with a challenge for the offer, unless a live one asks for just that."""
    if _is_live(tx, details.proposal) and offered(details.proposal) == offer:
        return
    withdraw(tx, config, runbook, "A newer draft replaced it.", store.AGENT)
    before = details.revision.terms if details.revisions else None
    change = Change(
        kind=REVISION if before else START,
        action="revise" if before else "begin",
        target=runbook.run_id,
        target_version=runbook.generation + 1,
        requester=store.AGENT,
        workspace=runbook.workspace,
        preset="default",
        summary=_summary(before, offer.terms),
        diff=summaries.for_approval(before, offer.terms, offer.sha256, details.background),
        payload=offer.model_dump(mode="json"),
    )
    prefix = REVISION_PREFIX if before else START_PREFIX
    proposal = proposals.file(tx, change, config.runbooks.approve_within, prefix)
    announce(tx, config, proposal)
    store.save(tx, config, runbook.but(challenge=proposal.id))


def withdraw(
    tx: Tx, config: Config, runbook: Runbook, reason: str, actor: str = audit.OWNER
) -> None:
    if runbook.challenge:
        announce(tx, config, proposals.withdraw_unused(tx, runbook.challenge, actor, reason))


def approve(tx: Tx, config: Config, challenge: str) -> Proposal:
    proposal = proposals.approve(tx, challenge, APPLIERS)
    announce(tx, config, proposal)
    return proposal


def require_approved(tx: Tx, challenge: str) -> Offer:
    proposal = proposals.get(tx, challenge)
    offer = offered(proposal)
    if proposal.state is ProposalState.PENDING:
        message = f"The owner has not approved {challenge}."
        raise Refused("not-approved", message, messages.how_to_approve(challenge))
    if offer is None or not _is_live(tx, proposal):
        raise dead(proposal)
    return offer


def dead(proposal: Proposal) -> Refused:
    if proposal.state is ProposalState.APPROVED:
        message = f"The approval of {proposal.id} no longer stands."
    else:
        message = f"{proposal.id} is {proposal.state}. {proposal.reason or ''}".strip()
    return Refused("dead-challenge", message, "Prepare the draft again for a new challenge.")


def require_unchanged(folder: Folder, offer: Offer) -> None:
    if digest_bytes(drafts.read(folder) or b"") != offer.sha256:
        message = f"{folder.path(DRAFT)} has changed since it was prepared."
        raise Refused(
            "draft-changed", message, "Prepare it again, and have the owner approve that."
        )


def runbook_of(change: Change) -> str | None:
    """The key of the runbook whose contract this is."""
    return key_of(change.workspace, change.target) if change.kind in APPLIERS else None


def _is_live(tx: Tx, proposal: Proposal | None) -> bool:
    return (
        proposal is not None
        and proposal.state in (ProposalState.PENDING, ProposalState.APPROVED)
        and proposal.owner_version == owners.current(tx).version
    )


def _summary(before: Terms | None, terms: Terms) -> str:
    contract = terms.contract
    if before is None:
        return f"Begin the runbook {contract.run_id}: {messages.one_line(contract.title, 200)}"
    changed = contract_changes(before.contract, contract)
    what = f"contract ({some(changed)})" if changed else "plan"
    return f"Change the {what} of the runbook {contract.run_id}"


def _require_current(tx: Tx, change: Change) -> None:
    runbook = store.find(tx, key_of(change.workspace, change.target))
    if runbook is None or runbook.generation != change.target_version:
        message = f"Runbook {change.target} has moved on since this was asked."
        raise Refused("stale-challenge", message, "Read its status.")


def _approve_start(tx: Tx, change: Change) -> None:
    _require_current(tx, change)
    # The owner may have read the file and not the proposal, so the two must agree now as well.
    folder = Folder.of(Path(change.workspace), change.target)
    require_unchanged(folder, Offer.model_validate(change.payload))
    store.release(tx, change.workspace)


APPLIERS: Mapping[str, Applier] = {START: _approve_start, REVISION: _require_current}
