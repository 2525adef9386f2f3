"""Deciding proposals, of every kind."""

from collections.abc import Collection

from watchbill.app.assembly import Assembly
from watchbill.app.proposal_views import ProposalView, proposal_of, view
from watchbill.automations.operations import owner
from watchbill.automations.runs.history import FullRun
from watchbill.changes import store
from watchbill.changes.decisions import WorkState
from watchbill.changes.store import Held
from watchbill.changes.work import Work
from watchbill.delivery import approvals
from watchbill.ledger import Tx
from watchbill.ledger.schema import storable
from watchbill.policy import owners, proposals
from watchbill.policy.owners import Owner
from watchbill.policy.proposals import Proposal, ProposalState
from watchbill.review import deciding, lookup, undoing, upkeep
from watchbill.review.undoing import Undone


def approve(
    assembly: Assembly,
    typed: str,
    shown_digest: str | None,
    *,
    unverified: bool = False,
    leave_out: Collection[int] = (),
    waiting_calls: int | None = None,
    past_failure: bool = True,
) -> ProposalView:
    config = assembly.instance.config.load()
    with assembly.instance.ledger.write() as tx:
        approvals.expire(tx, config)
        found = lookup.meant(tx, typed)
        if not (work := _work_to_decide(tx, found)):
            proposal = proposals.approve(tx, typed, assembly.appliers, shown_digest)
            approvals.announce(tx, config, proposal)
            return view(tx, proposal)
    held = deciding.approve(
        assembly.engine,
        work,
        digest=shown_digest,
        unverified=unverified,
        leave_out=leave_out,
        waiting_calls=waiting_calls,
        past_failure=past_failure,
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
            return view(tx, proposal)
    return _view_of(assembly, deciding.reject(assembly.engine, work, reason))


def undo(assembly: Assembly, typed: str, reason: str | None) -> Undone:
    with assembly.instance.ledger.read() as tx:
        work = lookup.required(tx, typed).work
    return undoing.undo(assembly.engine, work, _clean(assembly, reason))


def ask_for_changes(assembly: Assembly, typed: str, message: str, key: str | None) -> FullRun:
    """Have the daemon go on from a run. Its work waits until the new run takes it over."""
    upkeep.notice_merges(assembly.engine)
    return owner.queue_continuation(assembly.engine, typed, message, key)


def pair_owner(assembly: Assembly, name: str) -> Owner:
    """Proposals lapse. Work that is done already is put before the new owner."""
    with assembly.instance.ledger.write() as tx:
        paired, undecided = owners.pair(tx, name), store.for_a_new_owner(tx)
        config = assembly.instance.config.latest()
        approvals.void_pending(tx, config, proposals.FOR_AN_EARLIER_OWNER, but=())
        for held in undecided:
            store.offer(tx, held.work)
    return paired


def run_of(assembly: Assembly, typed: str) -> str:
    """The id of the work that is meant. A proposal of any other kind is refused."""
    with assembly.instance.ledger.read() as tx:
        return lookup.required(tx, typed).work.run_id


def _work_to_decide(tx: Tx, found: Proposal | Held) -> Work | None:
    """A proposal that has lapsed decides nothing. Its work can still be named by its run."""
    has_ended = isinstance(found, Proposal) and found.state is not ProposalState.PENDING
    held = lookup.work_of(tx, found)
    has_lapsed = has_ended and held and (held.state is WorkState.WAITING or held.waiting_calls)
    return held.work if held and not has_lapsed else None


def _clean(assembly: Assembly, reason: str | None) -> str | None:
    return reason and assembly.instance.secrets().redact(storable(reason))


def _view_of(assembly: Assembly, held: Held) -> ProposalView:
    with assembly.instance.ledger.read() as tx:
        return view(tx, proposal_of(tx, held))
