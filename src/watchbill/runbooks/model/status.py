"""Where a runbook stands, and what comes next. Every operation answers with this."""

from collections.abc import Collection
from enum import StrEnum

from watchbill.base.phrases import some
from watchbill.base.records import Record
from watchbill.changes.checks.verification import PASSED_AFTER
from watchbill.policy.proposals import ProposalState
from watchbill.runbooks.folder import DRAFT, REVISION_DRAFT, inside
from watchbill.runbooks.model import messages
from watchbill.runbooks.model.contract import Verification
from watchbill.runbooks.model.runbook import Decision, Resolution, RunbookDetails
from watchbill.runbooks.model.states import ENDED, State


class MilestoneStatus(Record):
    id: str
    title: str
    state: str
    """pending, active or verified."""


class ProofStatus(Record):
    id: str
    required: bool
    passed: bool | None
    """None when no evidence counts under the active revision."""
    stale: bool
    """It passed on files that have changed since, or that cannot be read now."""
    verdict: str
    comparison: str | None
    """Such as "failed before, passes now"."""
    output: str | None
    """What a check printed, if it failed."""


class OptionStatus(Record):
    answer: str
    summary: str
    recommended: bool


class DraftState(StrEnum):
    WANTED = "wanted"
    """The agent in the owner's own conversation has yet to write it."""
    DRAFTING = "drafting"
    FAILED = "failed"
    PENDING = "pending"
    APPROVED = "approved"
    REJECTED = "rejected"
    LAPSED = "lapsed"


class DraftStatus(Record):
    """What has become of the owner's request for a revision."""

    state: DraftState
    reason: str | None
    """Why it was rejected, or lapsed."""
    turn: str | None
    """The run that drafts it, or was to."""


class DriveStatus(Record):
    is_on: bool
    preset: str
    automation_id: str
    turns: int
    turn: str | None
    """The run that is waiting or under way."""
    last_turn: str | None
    worktree: str | None
    branch: str | None


class Status(Record):
    run_id: str
    title: str
    workspace: str
    folder: str
    state: State
    revision: str | None
    challenge: str | None
    decision: str | None
    options: tuple[OptionStatus, ...]
    revision_draft: DraftStatus | None
    resolution: Resolution | None
    """The owner's answer, from the resume until the next report."""
    milestones: tuple[MilestoneStatus, ...]
    verifications: tuple[ProofStatus, ...]
    jobs: tuple[str, ...]
    drive: DriveStatus | None
    report: str | None
    """The newest one."""
    repaired: tuple[str, ...]
    """Files that did not match the ledger, and were put right."""
    notice: str | None
    next: str


def describe(
    details: RunbookDetails,
    repaired: tuple[str, ...] = (),
    notice: str | None = None,
    stale: Collection[str] = (),
) -> Status:
    runbook, begun = details.runbook, bool(details.revisions)
    folder = inside(runbook.run_id)
    newest = details.reports[-1].name if details.reports else None
    proofs = details.contract.proofs.values() if begun else ()
    return Status(
        run_id=runbook.run_id,
        title=runbook.title,
        workspace=runbook.workspace,
        folder=str(folder),
        state=runbook.state,
        revision=details.revision.name if begun else None,
        challenge=runbook.challenge,
        decision=runbook.decision.id if runbook.decision else None,
        options=_options(runbook.decision) if runbook.decision else (),
        revision_draft=_draft(details),
        resolution=runbook.resolution if newest and newest.endswith("-resolution.md") else None,
        milestones=_milestones(details) if begun else (),
        verifications=tuple(_proof(details, each, each.id in stale) for each in proofs),
        jobs=() if runbook.state in ENDED else tuple(map(str, details.jobs)),
        drive=_drive(details),
        report=str(folder / "reports" / newest) if newest else None,
        repaired=repaired,
        notice=notice,
        next=next_step(details),
    )


def next_step(details: RunbookDetails) -> str:
    runbook = details.runbook
    if runbook.state is State.DEFINING:
        return _before_start(details)
    if runbook.decision:
        return _while_paused(details, runbook.decision)
    if runbook.state is State.FINISHING:
        return messages.way_out(runbook)
    if runbook.state in ENDED:
        closed = f" A conversation that took part can change nothing. {messages.way_out(runbook)}"
        return _left_to_do(details) + (closed if details.conversations else "")
    if runbook.active:
        milestone = details.contract.milestone(runbook.active)
        goal = messages.one_line(milestone.expected_outcome)
        return f"Work on {milestone.id}, then close it with a checkpoint. Expected: {goal}"
    if unproven := [each.id for each in _proofs_required(details) if not each.passed]:
        return f"Verify {some(unproven)} with a checkpoint that names no milestone."
    return "Every milestone is verified. Finish the runbook."


def _left_to_do(details: RunbookDetails) -> str:
    runbook, drive = details.runbook, details.drive
    if runbook.worktree and drive and drive.is_on:
        return (
            "The work is still in the worktree. The daemon, or"
            f" `watchbill runbook drive {runbook.run_id}`, puts it on a branch."
        )
    if drive and drive.branch and runbook.state is State.COMPLETED:
        return f"For the decision on its branch: watchbill pending {runbook.key[:8]}"
    return "Nothing is left to do."


def _before_start(details: RunbookDetails) -> str:
    proposal, draft = details.proposal, inside(details.runbook.run_id) / DRAFT
    if proposal is None:
        return f"Fill in {draft}, then prepare it."
    if proposal.state is ProposalState.PENDING:
        return messages.how_to_approve(proposal.id)
    if proposal.state is ProposalState.APPROVED:
        return f"The owner approved {proposal.id}. Begin the runbook."
    return f"{_ended(details)} Revise {draft}, then prepare it again."


def _while_paused(details: RunbookDetails, decision: Decision) -> str:
    runbook, proposal, draft = details.runbook, details.proposal, _draft(details)
    parts = []
    if details.jobs:
        parts.append(f"{messages.still_running(details.jobs)} Stop that work first.")
    if proposal and proposal.state is ProposalState.APPROVED:
        parts.append(
            f"The owner approved {proposal.id}. To go on, they run `watchbill runbook resume"
            f" {proposal.id}`, or send this as a whole message: RUNBOOK RESUME {proposal.id}"
        )
    elif draft and draft.state is not DraftState.DRAFTING and details.drive and details.is_driven:
        if draft.state is DraftState.FAILED:
            parts.append(messages.no_draft(details.drive))
        elif draft.state is not DraftState.PENDING:
            parts.append(f"{_ended(details)} No other draft is coming unless the owner asks.")
            runbook = runbook.but(challenge=None)
        parts.append(messages.briefing(runbook, driven=True))
    elif draft and draft.state is not DraftState.PENDING:
        parts += [_ended(details)] if proposal else []
        parts.append(
            f"The owner asks for a revision: {decision.idea}\nThe agent reads"
            f" {inside(runbook.run_id) / REVISION_DRAFT}, and gives the whole new text to"
            " runbook_revision_draft."
        )
    else:
        parts.append(messages.briefing(runbook, driven=details.is_driven))
    return "\n".join(parts)


_DRAFT_STATES = {
    ProposalState.PENDING: DraftState.PENDING,
    ProposalState.APPROVED: DraftState.APPROVED,
    ProposalState.REJECTED: DraftState.REJECTED,
}


def _draft(details: RunbookDetails) -> DraftStatus | None:
    runbook, proposal, drive = details.runbook, details.proposal, details.drive
    if runbook.decision is None or runbook.decision.idea is None:
        return None
    turn = (drive.turn or drive.last_turn) if drive and drive.drafted_at is not None else None
    if proposal:
        state = _DRAFT_STATES.get(proposal.state, DraftState.LAPSED)
    elif drive is None or not drive.is_on:
        state, turn = DraftState.WANTED, None
    elif drive.drafted_at != runbook.generation:
        state, turn = DraftState.DRAFTING, None
    else:
        state = DraftState.DRAFTING if drive.turn else DraftState.FAILED
    return DraftStatus(state=state, reason=proposal.reason if proposal else None, turn=turn)


def _ended(details: RunbookDetails) -> str:
    assert details.proposal is not None
    proposal = details.proposal
    return f"{proposal.id} is {proposal.state}. {proposal.reason or ''}".strip()


def _drive(details: RunbookDetails) -> DriveStatus | None:
    drive, runbook = details.drive, details.runbook
    if drive is None:
        return None
    return DriveStatus(
        is_on=drive.is_on,
        preset=drive.orders.preset,
        automation_id=drive.automation_id,
        turns=drive.turns,
        turn=drive.turn,
        last_turn=drive.last_turn,
        worktree=runbook.site if runbook.worktree and not drive.branch else None,
        branch=drive.branch,
    )


def _options(decision: Decision) -> tuple[OptionStatus, ...]:
    return tuple(
        OptionStatus(
            answer=f"{decision.id}:{each.id}",
            summary=each.summary,
            recommended=each.id == decision.recommendation,
        )
        for each in decision.options
    )


def _milestones(details: RunbookDetails) -> tuple[MilestoneStatus, ...]:
    runbook = details.runbook
    states = dict.fromkeys(runbook.verified, "verified")
    if runbook.active and runbook.state not in ENDED:
        states[runbook.active] = "active"
    return tuple(
        MilestoneStatus(id=each.id, title=each.title, state=states.get(each.id, "pending"))
        for each in details.contract.milestones
    )


def _proofs_required(details: RunbookDetails) -> list[ProofStatus]:
    return [_proof(details, each) for each in details.contract.required_proofs]


def _proof(details: RunbookDetails, proof: Verification, stale: bool = False) -> ProofStatus:
    evidence = details.latest.get(proof.id)
    missing = "not run" if proof.command else "awaits the agent's statement"
    verdict = evidence.verdict if evidence else missing
    before = evidence.before if evidence and not stale else None
    return ProofStatus(
        id=proof.id,
        required=proof in details.contract.required_proofs,
        passed=evidence.passed if evidence else None,
        stale=stale,
        verdict="stale: it passed before the files last changed" if stale else verdict,
        comparison=PASSED_AFTER[before] if before else None,
        output=evidence.output if evidence and not evidence.passed else None,
    )
