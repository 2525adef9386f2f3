"""Changes that a model asks for and only the owner can make.

Filing freezes the whole change under one digest. Approval checks the expiry, the owner and that
digest, and then has the change's applier act in the same transaction. If anything differs, the
applier's writes are undone and the proposal ends `conflicted`. A change that is made outside the
ledger, as a merge is, has no applier: it is confirmed, then made, and then settled.
"""

import secrets
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from enum import StrEnum

import sqlalchemy as sa
from pydantic import JsonValue

from watchbill.base.digests import canonical, digest_bytes
from watchbill.base.errors import Refused, WatchbillError
from watchbill.base.records import Record
from watchbill.ledger import LedgerUnavailable, Tx
from watchbill.ledger.database import Row, fields_of
from watchbill.ledger.lifecycle import Lifecycle
from watchbill.ledger.prefixes import expand
from watchbill.ledger.schema import Moment, Prose, choice, metadata, partial_index, required
from watchbill.policy import audit, owners

FOR_AN_EARLIER_OWNER = "It was addressed to an earlier owner."
MAX_PENDING_PER_WORKSPACE = 50
NEVER = datetime(9000, 1, 1, tzinfo=UTC)
"""The expiry of a proposal that waits until it is decided."""


class ProposalState(StrEnum):
    PENDING = "pending"
    APPROVED = "approved"
    REJECTED = "rejected"
    EXPIRED = "expired"
    CONFLICTED = "conflicted"
    WITHDRAWN = "withdrawn"


PROPOSAL = Lifecycle(
    {
        ProposalState.PENDING: set(ProposalState) - {ProposalState.PENDING},
        ProposalState.APPROVED: {ProposalState.WITHDRAWN},
    }
)

proposals = sa.Table(
    "proposals",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    choice("state", ProposalState),
    required("workspace", Prose),
    required("owner_version", sa.Integer),
    required("change", Prose),
    required("digest", sa.Text),
    required("filed_at", Moment),
    required("expires_at", Moment),
    sa.Column("decided_at", Moment),
    sa.Column("reason", Prose),
    partial_index("one_pending_per_change", "digest", where="state = 'pending'", unique=True),
    sa.Index(None, "state", "expires_at"),
)


class Change(Record):
    kind: str
    """Selects the applier."""
    action: str
    target: str
    target_version: int | None
    """None when the target must not exist yet."""
    requester: str
    workspace: str
    preset: str
    summary: str
    diff: str
    payload: JsonValue = None
    """Everything that the applier needs, such as the complete new definition."""


@dataclass(frozen=True)
class Proposal:
    id: str
    state: ProposalState
    change: Change | None
    """None when the stored bytes no longer match their digest."""
    digest: str
    owner_version: int
    filed_at: datetime
    expires_at: datetime
    decided_at: datetime | None
    reason: str | None


Applier = Callable[[Tx, Change], None]
"""Makes an approved change. It raises `WatchbillError` when the change no longer fits."""


def file(tx: Tx, change: Change, lifetime: timedelta | None, prefix: str = "P") -> Proposal:
    """File a proposal, or return the pending one that asks for the very same thing.

    One with no `lifetime` holds work that is done already, so no limit turns it away.
    """
    expire(tx)
    owner = owners.require_paired(tx)
    body = canonical(change.model_dump(mode="json")).decode()
    seal = _seal(body, owner.version)
    waiting = proposals.c.state == ProposalState.PENDING
    if same := tx.row(proposals.select().where(waiting, proposals.c.digest == seal)):
        return _proposal(same, tx.now)
    nearby = sa.select(sa.func.count()).where(waiting, proposals.c.workspace == change.workspace)
    if (
        lifetime
        and tx.value(nearby.where(proposals.c.expires_at < NEVER)) >= MAX_PENDING_PER_WORKSPACE
    ):
        message = f"{MAX_PENDING_PER_WORKSPACE} proposals from this workspace are waiting already."
        raise Refused("too-many-proposals", message, "Ask the owner to run `watchbill pending`.")
    proposal_id = f"{prefix}-{secrets.token_hex(5)}"
    row = {
        "id": proposal_id,
        "state": ProposalState.PENDING,
        "workspace": change.workspace,
        "owner_version": owner.version,
        "change": body,
        "digest": seal,
        "filed_at": tx.now,
        "expires_at": NEVER if lifetime is None else tx.now + lifetime,
    }
    tx.insert(proposals, [row])
    detail = f"{change.action} {change.kind}:{change.target}"
    audit.record(tx, [audit.Event(change.requester, "propose", proposal_id, "pending", detail)])
    return get(tx, proposal_id)


def get(tx: Tx, typed: str) -> Proposal:
    prefix, dash, rest = typed.strip().rpartition("-")
    tidy = f"{prefix.upper() if dash else 'P'}-{rest.lower()}" if rest else ""
    found = expand(tx, proposals.c.id, tidy, "proposal", "`watchbill pending` lists them.")
    return _proposal(tx.execute(proposals.select().where(proposals.c.id == found)).one(), tx.now)


def pending(tx: Tx) -> list[Proposal]:
    query = proposals.select().order_by(proposals.c.filed_at, proposals.c.id)
    live = query.where(proposals.c.state == ProposalState.PENDING, proposals.c.expires_at > tx.now)
    return [_proposal(row, tx.now) for row in tx.rows(live)]


def recent(tx: Tx, limit: int) -> list[Proposal]:
    query = proposals.select().order_by(proposals.c.filed_at.desc()).limit(limit)
    return [_proposal(row, tx.now) for row in tx.rows(query)]


def confirm(tx: Tx, typed: str, shown_digest: str | None = None) -> Proposal:
    """The proposal, which is still pending only if it may be decided."""
    expire(tx)
    proposal = get(tx, typed)
    if proposal.state is not ProposalState.PENDING:
        return proposal
    if shown_digest is not None and shown_digest != proposal.digest:
        message = "This is not the proposal that was shown."
        raise Refused("digest-mismatch", message, "Read it again with `watchbill pending`.")
    if objection := _objection(tx, proposal):
        return _end(tx, proposal, ProposalState.CONFLICTED, objection)
    return proposal


def approve(
    tx: Tx, typed: str, appliers: Mapping[str, Applier], shown_digest: str | None = None
) -> Proposal:
    """Decide for a proposal. One that has ended is returned as it stands."""
    proposal = confirm(tx, typed, shown_digest)
    if proposal.state is not ProposalState.PENDING:
        return proposal
    assert proposal.change is not None
    try:
        with tx.savepoint():
            appliers[proposal.change.kind](tx, proposal.change)
    except LedgerUnavailable:
        raise
    except WatchbillError as error:
        return _end(tx, proposal, ProposalState.CONFLICTED, error.message)
    return _end(tx, proposal, ProposalState.APPROVED)


def reject(tx: Tx, typed: str, reason: str | None = None) -> Proposal:
    return settle(tx, confirm(tx, typed).id, ProposalState.REJECTED, reason, audit.OWNER)


def withdraw(tx: Tx, typed: str, actor: str, reason: str) -> Proposal:
    """Take back a proposal that events have overtaken. Nobody has decided against it."""
    expire(tx)
    return settle(tx, typed, ProposalState.WITHDRAWN, reason, actor)


def withdraw_unused(tx: Tx, typed: str, actor: str, reason: str) -> Proposal:
    """`withdraw`, also after an approval that only allowed something which will now not happen."""
    proposal = withdraw(tx, typed, actor, reason)
    if proposal.state is not ProposalState.APPROVED:
        return proposal
    return _end(tx, proposal, ProposalState.WITHDRAWN, reason, actor)


def settle(tx: Tx, typed: str, state: ProposalState, reason: str | None, actor: str) -> Proposal:
    """Record an ending that needs no applier. One that has ended is returned as it stands."""
    proposal = get(tx, typed)
    if proposal.state is not ProposalState.PENDING:
        return proposal
    return _end(tx, proposal, state, reason, actor)


def expire(tx: Tx) -> list[Proposal]:
    """Write down what readers work out for themselves, so that a moved clock revives nothing."""
    overdue = proposals.select().where(
        proposals.c.state == ProposalState.PENDING, proposals.c.expires_at <= tx.now
    )
    return [_end(tx, _proposal(row, tx.now), ProposalState.EXPIRED) for row in tx.rows(overdue)]


def void_pending(tx: Tx, reason: str, *, but: Container[str | None]) -> list[Proposal]:
    expire(tx)
    lapsing = [proposal for proposal in pending(tx) if proposal.id not in but]
    return [_end(tx, proposal, ProposalState.CONFLICTED, reason) for proposal in lapsing]


def _objection(tx: Tx, proposal: Proposal) -> str | None:
    if proposal.change is None:
        return "The stored proposal no longer matches its hash."
    if owners.current(tx).version != proposal.owner_version:
        return FOR_AN_EARLIER_OWNER
    return None


def _end(
    tx: Tx,
    proposal: Proposal,
    state: ProposalState,
    reason: str | None = None,
    actor: str = audit.OWNER,
) -> Proposal:
    move = PROPOSAL.move(proposals, state).where(proposals.c.id == proposal.id)
    tx.exactly(move, [{"decided_at": tx.now, "reason": reason}])
    actor = "clock" if state is ProposalState.EXPIRED else actor
    audit.record(tx, [audit.Event(actor, "decide", proposal.id, state.value, reason or "")])
    return replace(proposal, state=state, decided_at=tx.now, reason=reason)


def _seal(body: str, owner_version: int) -> str:
    return digest_bytes(f"{owner_version}\0{body}".encode())


def _proposal(row: Row, now: datetime) -> Proposal:
    intact = _seal(row.change, row.owner_version) == row.digest
    overdue = row.state is ProposalState.PENDING and row.expires_at <= now
    state = ProposalState.EXPIRED if overdue else row.state
    change = Change.model_validate_json(row.change) if intact else None
    return replace(Proposal(**fields_of(Proposal, row)), state=state, change=change)
