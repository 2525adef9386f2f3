"""The ledger's record of each run's work, and of how far it has got.

Work that is offered has a proposal, which waits until it is decided. Other work, such as that of a
failed run, gets one only at the moment of its decision. The proposal of work that has landed stays
until its held calls have been dealt with.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from watchbill.changes import held_calls
from watchbill.changes.decisions import WORK, Decision, Progress, WorkState, describe
from watchbill.changes.held_calls import CallState, HeldCall
from watchbill.changes.work import Unproven, Work
from watchbill.ledger import Tx
from watchbill.ledger.database import Row
from watchbill.ledger.prefixes import expand
from watchbill.ledger.schema import Moment, Prose, Serial, Stored, choice, metadata, required
from watchbill.policy import audit, owners, proposals
from watchbill.policy.proposals import Change, Proposal, ProposalState

KIND = "work"

_MOST_LOOKED_BACK = 100


run_work = sa.Table(
    "run_work",
    metadata,
    sa.Column("seq", Serial, primary_key=True),
    required("run_id", sa.Text),
    required("job", sa.Text),
    required("workspace", Prose),
    choice("state", WorkState),
    sa.Column("proposal_id", sa.Text),
    required("work", Stored(Work)),
    required("progress", Stored(Progress)),
    required("changed_at", Moment),
    sa.Column("due_at", Moment),
    sa.UniqueConstraint("run_id"),
    sa.Index(None, "job", "state"),
    sa.Index(None, "state"),
    sa.Index(None, "due_at"),
)


@dataclass(frozen=True)
class Held:
    work: Work
    state: WorkState
    progress: Progress
    proposal_id: str | None
    changed_at: datetime
    due_at: datetime | None
    """When something that Watchbill owes it is next tried: a rescue, a push, or tidying up."""
    calls: tuple[HeldCall, ...]

    @property
    def waiting_calls(self) -> list[HeldCall]:
        return [call for call in self.calls if call.state is CallState.HELD]

    @property
    def decision(self) -> Decision:
        words = describe(self.work, self.state, self.progress, self.calls)
        standing = {"state": self.state, "proposal_id": self.proposal_id, "words": words}
        return Decision(**dict(self.progress), **standing, calls=self.calls)


def add(tx: Tx, work: Work, state: WorkState, *, is_due: bool = False) -> None:
    row = {"run_id": work.run_id, "job": work.job, "workspace": work.workspace, "state": state}
    times = {"changed_at": tx.now, "due_at": tx.now if is_due else None}
    tx.execute(run_work.insert().values(**row, **times, work=work, progress=Progress()))


def offer(tx: Tx, work: Work) -> None:
    """Put it before the owner, if there is one."""
    if owners.current(tx).revoked:
        return
    change = Change(
        kind=KIND,
        action="land",
        target=work.run_id,
        target_version=None,
        requester=f"{'runbook' if work.is_runbook else 'automation'}:{work.job}",
        workspace=work.workspace,
        preset=work.preset,
        summary=f"{'Unverified: ' if work.unverified else ''}{work.title}",
        diff="\n\n".join(filter(None, [work.account, work.facts])),
        payload=work.model_dump(mode="json"),
    )
    update(tx, work.run_id, proposal_id=proposals.file(tx, change, None).id)


def is_offered(tx: Tx, held: Held) -> bool:
    """A proposal can lapse, as in a restore, and leave the work undecided."""
    proposal = held.proposal_id and proposals.get(tx, held.proposal_id)
    return bool(proposal and proposal.state is ProposalState.PENDING)


def settle(tx: Tx, held: Held, state: WorkState, reason: str | None, *, actor: str) -> None:
    """End its wait. Its branch is then due to be removed."""
    move(tx, held.work.run_id, state, due_at=tx.now, progress=held.progress.but(reason=reason))
    if state is WorkState.LANDED and held.waiting_calls:
        return
    held_calls.leave_out(tx, held.work.run_id)
    endings = {WorkState.LANDED: ProposalState.APPROVED, WorkState.REJECTED: ProposalState.REJECTED}
    if held.proposal_id:
        ending = endings.get(state, ProposalState.WITHDRAWN)
        proposals.settle(tx, held.proposal_id, ending, reason, actor)


def let_stand(tx: Tx, held: Held, reason: str, *, actor: str) -> None:
    """End the wait of work in place, with no verdict. It is then as if it was never offered."""
    assert held.proposal_id is not None
    proposals.settle(tx, held.proposal_id, ProposalState.WITHDRAWN, reason, actor)
    move(tx, held.work.run_id, WorkState.LANDED, proposal_id=None, due_at=None)


def close_calls(tx: Tx, held: Held, ending: ProposalState, reason: str | None = None) -> None:
    """End the proposal of work that has landed. Calls that still wait are left out."""
    held_calls.leave_out(tx, held.work.run_id)
    if held.proposal_id and is_offered(tx, held):
        proposals.settle(tx, held.proposal_id, ending, reason, audit.OWNER)


def move(tx: Tx, run_id: str, state: WorkState, **values: object) -> None:
    moving = WORK.move(run_work, state).where(run_work.c.run_id == run_id)
    moved = tx.execute(moving.values(changed_at=tx.now, **values)).rowcount
    assert moved == 1


def update(tx: Tx, run_id: str, **values: object) -> None:
    tx.execute(run_work.update().where(run_work.c.run_id == run_id).values(**values))


def note(tx: Tx, run_id: str, **facts: object) -> None:
    """Add to its progress."""
    update(tx, run_id, progress=get(tx, run_id).progress.but(**facts))


def get(tx: Tx, run_id: str) -> Held:
    return _held(tx, tx.execute(run_work.select().filter_by(run_id=run_id)).one())


def find(tx: Tx, run_id: str) -> Held | None:
    row = tx.row(run_work.select().filter_by(run_id=run_id))
    return _held(tx, row) if row else None


def offered_by(tx: Tx, proposal: Proposal) -> Held | None:
    """None for a proposal of another kind."""
    change = proposal.change
    return find(tx, change.target) if change and change.kind == KIND else None


def expand_id(tx: Tx, typed: str) -> str:
    return expand(tx, run_work.c.run_id, typed.lower(), "run", "`watchbill pending` lists them.")


def repeated(tx: Tx, held: Held) -> list[Held]:
    """Older work that still waits, and that this does over again."""
    seq = sa.select(run_work.c.seq).filter_by(run_id=held.work.run_id).scalar_subquery()
    older = _where(tx, run_work.c.job == held.work.job, run_work.c.seq < seq, *_is_before_owner())
    return [each for each in older if _repeats(held.work, each)]


def followed(tx: Tx, held: Held) -> list[Held]:
    """Older work in place that passed and still waits, now that its job has worked there again."""
    seq = sa.select(run_work.c.seq).filter_by(run_id=held.work.run_id).scalar_subquery()
    older = _where(tx, *_of_job(held.work), run_work.c.seq < seq, *_is_before_owner())
    return [each for each in older if each.work.is_plain_edit and held.work.is_plain_edit]


def newest(tx: Tx, like: Work) -> Held | None:
    """The last work of the same job in the same workspace."""
    row = tx.row(run_work.select().where(*_of_job(like)).order_by(run_work.c.seq.desc()).limit(1))
    return _held(tx, row) if row else None


def unproven(tx: Tx, job: str, workspace: str) -> tuple[Unproven, ...]:
    """Newest first. To approve work that did not pass is to accept the check as it then stood."""
    has_landed = run_work.c.state == WorkState.LANDED
    query = sa.select(run_work.c.state, run_work.c.work).filter_by(job=job, workspace=workspace)
    query = query.where(~has_landed | run_work.c.proposal_id.is_not(None))
    found, accepted = [], set()
    for state, work in tx.rows(query.order_by(run_work.c.seq.desc()).limit(_MOST_LOOKED_BACK)):
        if state == WorkState.LANDED and work.unverified:
            break
        if state == WorkState.LANDED:
            accepted.update(work.continues)
        elif work.unverified and work.run_id not in accepted:
            written = work.verification.written if work.verification else None
            is_undone = state == WorkState.UNDONE
            found.append(Unproven(run_id=work.run_id, written=written, is_undone=is_undone))
    return tuple(found)


def taken_over(tx: Tx, held: Held) -> list[Held]:
    """The work that this continues, and that is still undecided."""
    is_waiting = run_work.c.state == WorkState.WAITING
    return _where(tx, run_work.c.run_id.in_(held.work.continues), is_waiting)


def related(tx: Tx, work: Work) -> list[str]:
    """The other runs with held calls that go back, by `--continue`, to the same first run."""

    def first(each: Work) -> str:
        return (*each.continues, each.run_id)[0]

    with_calls = run_work.c.run_id.in_(sa.select(held_calls.held_calls.c.run_id))
    query = sa.select(run_work.c.work).filter_by(job=work.job).where(with_calls)
    others = (row.work for row in tx.rows(query.where(run_work.c.run_id != work.run_id)))
    return [each.run_id for each in others if first(each) == first(work)]


def due(tx: Tx) -> list[Held]:
    return _where(tx, run_work.c.due_at <= tx.now)


def interrupted(tx: Tx) -> list[Held]:
    return _where(tx, run_work.c.state == WorkState.INTERRUPTED)


def waiting(tx: Tx, jobs: Iterable[str] | None = None) -> list[Held]:
    """The work that is before the owner, oldest first."""
    own = [] if jobs is None else [run_work.c.job.in_(set(jobs))]
    return _where(tx, *_is_before_owner(), *own)


def for_a_new_owner(tx: Tx) -> list[Held]:
    """What is before the owner, with its calls or its changes, or would be if there were one."""
    has_no_proposal = (run_work.c.state == WorkState.WAITING, run_work.c.proposal_id.is_(None))
    found = _where(tx, _has_pending_proposal())
    for held in _where(tx, *has_no_proposal):
        check = held.work.verification
        if not held.work.unverified or (check and check.check_changed):
            found.append(held)
    return found


def undecided(tx: Tx) -> set[str]:
    states = (WorkState.INTERRUPTED, WorkState.WAITING)
    query = sa.select(run_work.c.run_id).where(run_work.c.state.in_(states))
    return {row.run_id for row in tx.rows(query)}


def prune(tx: Tx, before: datetime, limit: int) -> int:
    """Forget old work that was done in place. What the owner decided on stays."""
    ended = run_work.c.state.in_([WorkState.LANDED, WorkState.UNDONE, WorkState.DROPPED])
    old = sa.select(run_work.c.seq).where(
        ended, run_work.c.proposal_id.is_(None), run_work.c.changed_at < before
    )
    return tx.execute(run_work.delete().where(run_work.c.seq.in_(old.limit(limit)))).rowcount


def last_decided(tx: Tx, job: str, workspace: str) -> Held | None:
    states = (WorkState.LANDED, WorkState.REJECTED, WorkState.UNDONE)
    query = run_work.select().filter_by(job=job, workspace=workspace)
    newest = query.where(run_work.c.state.in_(states)).order_by(run_work.c.changed_at.desc())
    row = tx.row(newest.order_by(run_work.c.seq.desc()).limit(1))
    return _held(tx, row) if row else None


def moved_since(tx: Tx, job: str, since: datetime) -> list[Held]:
    """Its work that has landed, or been undone, since then."""
    has_moved = run_work.c.state.in_([WorkState.LANDED, WorkState.UNDONE])
    return _where(tx, run_work.c.job == job, has_moved, run_work.c.changed_at >= since)


def _of_job(work: Work) -> list[sa.ColumnElement[bool]]:
    return [run_work.c.job == work.job, run_work.c.workspace == work.workspace]


def _is_before_owner() -> list[sa.ColumnElement[bool]]:
    return [run_work.c.state == WorkState.WAITING, _has_pending_proposal()]


def _has_pending_proposal() -> sa.ColumnElement[bool]:
    pending = sa.select(proposals.proposals.c.id).filter_by(state=ProposalState.PENDING)
    return run_work.c.proposal_id.in_(pending)


def _repeats(work: Work, older: Held) -> bool:
    if older.progress.push or older.work.calls != work.calls or older.work.edits:
        return False
    is_no_worse = not work.unverified or bool(older.work.unverified)
    mine, its = (each.branch and each.branch.fingerprint for each in (work, older.work))
    return mine == its and is_no_worse and older.work.workspace == work.workspace


def _where(tx: Tx, *conditions: sa.ColumnElement[bool]) -> list[Held]:
    query = run_work.select().where(*conditions).order_by(run_work.c.seq)
    return [_held(tx, row) for row in tx.rows(query)]


def _held(tx: Tx, row: Row) -> Held:
    calls = held_calls.of_run(tx, row.run_id) if row.work.calls else ()
    standing = (row.state, row.progress, row.proposal_id, row.changed_at, row.due_at)
    return Held(row.work, *standing, calls)
