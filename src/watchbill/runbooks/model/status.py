"""Where a runbook stands, and what comes next. Every operation answers with this."""

from watchbill.base.records import Record
from watchbill.policy.proposals import ProposalState
from watchbill.runbooks.folder import DRAFT, REVISION_DRAFT, inside
from watchbill.runbooks.model import messages
from watchbill.runbooks.model.contract import Verification
from watchbill.runbooks.model.runbook import Decision, Dossier, Resolution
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
    verdict: str
    output: str | None
    """What a check printed, if it failed."""


class OptionStatus(Record):
    answer: str
    summary: str
    recommended: bool


class DriveStatus(Record):
    is_on: bool
    preset: str
    automation_id: str
    turns: int
    turn: str | None
    """The run that is waiting or under way."""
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


def describe(dossier: Dossier, repaired: tuple[str, ...] = (), notice: str | None = None) -> Status:
    runbook, begun = dossier.runbook, bool(dossier.revisions)
    folder = inside(runbook.run_id)
    newest = dossier.reports[-1].name if dossier.reports else None
    proofs = dossier.contract.proofs.values() if begun else ()
    return Status(
        run_id=runbook.run_id,
        title=runbook.title,
        workspace=runbook.workspace,
        folder=str(folder),
        state=runbook.state,
        revision=dossier.revision.name if begun else None,
        challenge=runbook.challenge,
        decision=runbook.decision.id if runbook.decision else None,
        options=_options(runbook.decision) if runbook.decision else (),
        resolution=runbook.resolution if newest and newest.endswith("-resolution.md") else None,
        milestones=_milestones(dossier) if begun else (),
        verifications=tuple(_proof(dossier, each) for each in proofs),
        jobs=() if runbook.state in ENDED else tuple(map(str, dossier.jobs)),
        drive=_drive(dossier),
        report=str(folder / "reports" / newest) if newest else None,
        repaired=repaired,
        notice=notice,
        next=next_step(dossier),
    )


def next_step(dossier: Dossier) -> str:
    runbook = dossier.runbook
    if runbook.state is State.DEFINING:
        return _before_start(dossier)
    if runbook.decision:
        return _while_paused(dossier, runbook.decision)
    if runbook.state is State.FINISHING:
        return messages.way_out(runbook)
    if runbook.state in ENDED:
        closed = f" A conversation that took part can change nothing. {messages.way_out(runbook)}"
        return _left_to_do(dossier) + (closed if dossier.conversations else "")
    if runbook.active:
        milestone = dossier.contract.milestone(runbook.active)
        goal = messages.one_line(milestone.expected_outcome)
        return f"Work on {milestone.id}, then close it with a checkpoint. Expected: {goal}"
    if unproven := [each.id for each in _proofs_required(dossier) if not each.passed]:
        return f"Verify {messages.some(unproven)} with a checkpoint that names no milestone."
    return "Every milestone is verified. Finish the runbook."


def _left_to_do(dossier: Dossier) -> str:
    runbook, drive = dossier.runbook, dossier.drive
    if runbook.worktree and drive and drive.is_on:
        return (
            "The work is still in the worktree. The daemon, or"
            f" `watchbill runbook drive {runbook.run_id}`, puts it on a branch."
        )
    return "Nothing is left to do."


def _before_start(dossier: Dossier) -> str:
    proposal, draft = dossier.proposal, inside(dossier.runbook.run_id) / DRAFT
    if proposal is None:
        return f"Fill in {draft}, then prepare it."
    if proposal.state is ProposalState.PENDING:
        return messages.how_to_approve(proposal.id)
    if proposal.state is ProposalState.APPROVED:
        return f"The owner approved {proposal.id}. Begin the runbook."
    return f"{_ended(dossier)} Revise {draft}, then prepare it again."


def _while_paused(dossier: Dossier, decision: Decision) -> str:
    runbook, proposal = dossier.runbook, dossier.proposal
    parts = []
    if dossier.jobs:
        parts.append(f"{messages.still_running(dossier.jobs)} Stop that work first.")
    if proposal and proposal.state is ProposalState.APPROVED:
        parts.append(
            f"The owner approved {proposal.id}. To go on, they run `watchbill runbook resume"
            f" {proposal.id}`, or send this as a whole message: RUNBOOK RESUME {proposal.id}"
        )
    elif decision.idea and not (proposal and proposal.state is ProposalState.PENDING):
        parts += [_ended(dossier)] if proposal else []
        parts.append(
            f"The owner asks for a revision: {decision.idea}\nThe agent reads"
            f" {inside(runbook.run_id) / REVISION_DRAFT}, and gives the whole new text to"
            " runbook_revision_draft."
        )
    else:
        parts.append(messages.briefing(runbook, driven=dossier.is_driven))
    return "\n".join(parts)


def _ended(dossier: Dossier) -> str:
    assert dossier.proposal is not None
    proposal = dossier.proposal
    return f"{proposal.id} is {proposal.state}. {proposal.reason or ''}".strip()


def _drive(dossier: Dossier) -> DriveStatus | None:
    drive, runbook = dossier.drive, dossier.runbook
    if drive is None:
        return None
    return DriveStatus(
        is_on=drive.is_on,
        preset=drive.orders.preset,
        automation_id=drive.automation_id,
        turns=drive.turns,
        turn=drive.turn,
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


def _milestones(dossier: Dossier) -> tuple[MilestoneStatus, ...]:
    runbook = dossier.runbook
    states = dict.fromkeys(runbook.verified, "verified")
    if runbook.active and runbook.state not in ENDED:
        states[runbook.active] = "active"
    return tuple(
        MilestoneStatus(id=each.id, title=each.title, state=states.get(each.id, "pending"))
        for each in dossier.contract.milestones
    )


def _proofs_required(dossier: Dossier) -> list[ProofStatus]:
    return [_proof(dossier, each) for each in dossier.contract.required_proofs]


def _proof(dossier: Dossier, proof: Verification) -> ProofStatus:
    evidence = dossier.latest.get(proof.id)
    missing = "not run" if proof.command else "awaits the agent's statement"
    return ProofStatus(
        id=proof.id,
        required=proof in dossier.contract.required_proofs,
        passed=evidence.passed if evidence else None,
        verdict=evidence.verdict if evidence else missing,
        output=evidence.output if evidence and not evidence.passed else None,
    )
