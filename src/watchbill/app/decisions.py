"""The owner's side of proposals, of every kind: reading them and deciding them."""

from collections.abc import Collection
from datetime import datetime

from watchbill.app.assembly import Assembly
from watchbill.automations.operations import proposed
from watchbill.base.errors import Refused
from watchbill.base.records import Record
from watchbill.changes.decisions import Decision, WorkState
from watchbill.changes.store import Held
from watchbill.changes.work import Work
from watchbill.delivery import approvals
from watchbill.ledger import Tx
from watchbill.ledger.schema import storable
from watchbill.policy import proposals
from watchbill.policy.proposals import Proposal, ProposalState
from watchbill.review import deciding, lookup, undoing
from watchbill.review.undoing import Undone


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
    run_id: str | None = None
    work: Work | None = None
    decision: Decision | None = None
    """These three are for a proposal that holds a run's work."""


def pending(tx: Tx) -> list[ProposalView]:
    return [_view(tx, proposal) for proposal in proposals.pending(tx)]


def ended_lately(tx: Tx, limit: int) -> list[ProposalView]:
    views = (_view(tx, proposal) for proposal in proposals.recent(tx, limit))
    return [view for view in views if view.state is not ProposalState.PENDING]


def find(tx: Tx, typed: str) -> ProposalView:
    """By its own id, or by that of the run whose work it holds."""
    found = lookup.meant(tx, typed)
    return _view(tx, _proposal_of(tx, found) if isinstance(found, Held) else found)


def approve(
    assembly: Assembly,
    typed: str,
    shown_digest: str | None,
    *,
    unverified: bool = False,
    leave_out: Collection[int] = (),
) -> ProposalView:
    config = assembly.instance.config.load()
    with assembly.instance.ledger.write() as tx:
        approvals.expire(tx, config)
        found = lookup.meant(tx, typed)
        if not (work := _work_to_decide(tx, found)):
            proposal = proposals.approve(tx, typed, assembly.appliers, shown_digest)
            approvals.announce(tx, config, proposal)
            return _view(tx, proposal)
    held = deciding.approve(
        assembly.engine, work, digest=shown_digest, unverified=unverified, leave_out=leave_out
    )
    return _view_of(assembly, held)


def reject(assembly: Assembly, typed: str, reason: str | None) -> ProposalView:
    config, reason = assembly.instance.config.load(), _clean(assembly, reason)
    with assembly.instance.ledger.write() as tx:
        approvals.expire(tx, config)
        found = lookup.meant(tx, typed)
        if not (work := _work_to_decide(tx, found)):
            proposal = proposals.reject(tx, typed, reason)
            approvals.announce(tx, config, proposal)
            return _view(tx, proposal)
    return _view_of(assembly, deciding.reject(assembly.engine, work, reason))


def undo(assembly: Assembly, typed: str, reason: str | None) -> Undone:
    with assembly.instance.ledger.read() as tx:
        work = lookup.required(tx, typed).work
    return undoing.undo(assembly.engine, work, _clean(assembly, reason))


def _work_to_decide(tx: Tx, found: Proposal | Held) -> Work | None:
    """A proposal that has lapsed decides nothing. Its work can still be named by its run."""
    has_ended = isinstance(found, Proposal) and found.state is not ProposalState.PENDING
    held = lookup.work_of(tx, found)
    has_lapsed = has_ended and held and (held.state is WorkState.WAITING or held.waiting_calls)
    return held.work if held and not has_lapsed else None


def _clean(assembly: Assembly, reason: str | None) -> str | None:
    return reason and assembly.instance.secrets().redact(storable(reason))


def _proposal_of(tx: Tx, held: Held) -> Proposal:
    if held.proposal_id is None:
        why = "worked in place" if held.work.edits else "did not succeed"
        message = f"The run {held.work.short_id} {why}, so it has no proposal."
        raise Refused("no-proposal", message, held.decision.words)
    return proposals.get(tx, held.proposal_id)


def _view_of(assembly: Assembly, held: Held) -> ProposalView:
    with assembly.instance.ledger.read() as tx:
        return _view(tx, _proposal_of(tx, held))


def _view(tx: Tx, proposal: Proposal) -> ProposalView:
    known = vars(proposal) | dict(proposal.change or {})
    shown = {name: known[name] for name in ProposalView.model_fields if name in known}
    will_run = proposal.state is ProposalState.PENDING or (
        proposal.state is ProposalState.APPROVED and proposal.decided_at == tx.now
    )
    if held := lookup.work_of(tx, proposal):
        shown |= {"run_id": held.work.run_id, "work": held.work, "decision": held.decision}
    elif proposal.change and will_run:
        shown["next_times"] = proposed.next_times(proposal.change, tx.now)
    if proposal.expires_at == proposals.NEVER:
        shown["expires_at"] = None
    return ProposalView(**shown)
