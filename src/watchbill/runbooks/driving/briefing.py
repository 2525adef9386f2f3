"""What a fresh agent is told. It comes from the ledger, never from a file in the workspace."""

from watchbill.automations.executors.prompts import untrusted
from watchbill.runbooks.model import drafts, messages, status
from watchbill.runbooks.model.runbook import RunbookDetails

RECENT_STEPS = 20
LAST_WORDS = 4000

_DRAFTING = """\
The runbook {run_id} is paused, and its owner asks for a revision:

{idea}

Revise the draft above to that end, and give its whole new text to runbook_revision_draft. Then \
stop: the owner decides on it. You can read the workspace, and change nothing in it."""

_CHANGING = """\
Other agents have worked on the runbook {run_id} under that contract, and it has ended. Its owner \
has read their work, and sends it back. Do what the owner says below, and otherwise keep to the \
contract. Nobody will answer a question in your reply."""

# The tools' results name the checkout as the workspace, and the instructions close .runbook/.
_WORKTREE = """\
- You are in a git worktree, {site}, which is yours to change although it lies in .runbook/. The \
checks run on a copy of what git would commit, as Watchbill does at the end. The workspace \
around it, {checkout}, is the owner's checkout: change nothing else in it."""


def for_work(details: RunbookDetails, instructions: str, last_turn: str) -> str:
    parts = [*_approved(details), untrusted("What has happened so far", _so_far(details))]
    failed = [each for each in details.latest.values() if not each.passed]
    for evidence in failed:
        what = f"The last run of {evidence.verification} {evidence.verdict}. Its output"
        parts.append(untrusted(what, evidence.output))
    if last_turn:
        parts.append(untrusted("How the previous turn ended", last_turn[-LAST_WORDS:]))
    return "\n\n".join([*parts, _standing(details), instructions])


def for_revision(details: RunbookDetails) -> str:
    decision = details.runbook.decision
    assert decision is not None
    why = untrusted("Why it was paused", f"{decision.reason}\n{decision.question or ''}")
    task = _DRAFTING.format(run_id=details.runbook.run_id, idea=decision.idea)
    return "\n\n".join([why, "The draft of the revision:", decision.draft or "", task])


def for_changes(details: RunbookDetails) -> str:
    return "\n\n".join([*_approved(details), _CHANGING.format(run_id=details.runbook.run_id)])


def _approved(details: RunbookDetails) -> list[str]:
    prose = details.background
    return [
        *(["The owner approved this background with the contract:", prose] if prose else []),
        f"The contract that the owner approved, {details.revision.name}:",
        drafts.as_json(details.contract),
    ]


def _so_far(details: RunbookDetails) -> str:
    lines = []
    for report in details.reports[-RECENT_STEPS:]:
        said = f" {messages.one_line(report.checkpoint.outcome, 1000)}" if report.checkpoint else ""
        lines.append(f"- {report.headline.rstrip('.')}.{said}")
    return "\n".join(lines)


def _standing(details: RunbookDetails) -> str:
    """The owner's answers stand here in full, since one that keeps the plan is in no contract."""
    now = status.describe(details)
    lines = [
        "The status:",
        *(f"- Milestone {each.id} is {each.state}." for each in now.milestones),
        *(f"- Verification {each.id}: {each.verdict}." for each in now.verifications),
    ]
    answers = [report.answer for report in details.reports if report.answer]
    for answer in answers[-RECENT_STEPS:]:
        lines.append(f"- {messages.answered(answer)}")
    if now.resolution and now.resolution.changed_while_paused:
        lines.append(f"- {messages.meanwhile(now.resolution.changed_while_paused)}")
    if details.runbook.worktree:
        lines.append(_WORKTREE.format(site=details.runbook.site, checkout=now.workspace))
    return "\n".join([*lines, f"Next: {now.next}"])
