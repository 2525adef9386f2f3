"""Terms in plain text, for an owner who is about to agree to them."""

from difflib import unified_diff

from watchbill.base.durations import format_duration
from watchbill.base.phrases import count
from watchbill.runbooks.folder import DRAFT, REVISION_DRAFT, inside
from watchbill.runbooks.model import drafts, protection
from watchbill.runbooks.model.contract import MAX_TEXT, Verification
from watchbill.runbooks.model.messages import one_line
from watchbill.runbooks.model.revisions import Terms


def for_approval(before: Terms | None, terms: Terms, sha256: str, background: str) -> str:
    """The whole terms as a diff, in which a first draft is all new.

    `background` is the prose that is in force, which the draft's would replace.
    """
    new = _lines(terms) + _prose_lines(drafts.prose_of(terms.draft) if terms.draft else "")
    old = _lines(before) + _prose_lines(background) if before else []
    lines = list(unified_diff(old, new, lineterm="", n=len(old) + len(new)))[3:]
    draft = inside(terms.contract.run_id) / (REVISION_DRAFT if before else DRAFT)
    source = [f" {'draft':<14}{draft}", f" {'  sha256':<14}{sha256}"]
    return "\n".join((lines or [f" {line}" for line in new]) + source)


def plan_difference(before: Terms | None, after: Terms) -> list[str]:
    """Only the lines that differ."""
    old = _lines(before) if before else []
    lines = list(unified_diff(old, _lines(after), lineterm="", n=0))[2:]
    return [line for line in lines if not line.startswith("@@")]


def _lines(terms: Terms) -> list[str]:
    contract = terms.contract
    rows = [
        ("title", contract.title),
        ("effect", contract.desired_effect),
        ("plan", contract.plan_summary),
    ]
    for each in contract.success_criteria:
        proof = each.verification or "the agent's statement"
        need = "required" if each.required else "optional"
        rows.append(("criterion", f"{each.id}: {each.description} ({need}; shown by {proof})"))
    for milestone in contract.milestones:
        checks = f" (checks: {', '.join(milestone.verifications)})" * bool(milestone.verifications)
        text = f"{milestone.id}: {milestone.title}. {milestone.expected_outcome}{checks}"
        rows.append(("milestone", text))
    lines = [f"{label:<14}{one_line(text, 3 * MAX_TEXT)}" for label, text in rows]
    for check in contract.all_verifications:
        lines += _check_lines(check, terms)
    lists = {
        "constraint": contract.constraints,
        "not a goal": contract.non_goals,
        "strategy": contract.verification_strategy,
        "boundary": contract.resource_boundaries,
        "decided": contract.decisions,
    }
    for label, texts in lists.items():
        lines += [f"{label:<14}{one_line(text, MAX_TEXT)}" for text in texts]
    return [*lines, f"{'notices':<14}{'on' if contract.notification_enabled else 'off'}"]


def _prose_lines(prose: str) -> list[str]:
    """As it was typed, since rendering would hide a comment or a link's address."""
    lines = enumerate(prose.split("\n") if prose else ())
    return [f"{'' if number else 'background':<12}| {line}".rstrip() for number, line in lines]


def _check_lines(check: Verification, terms: Terms) -> list[str]:
    need = "required" if check in terms.contract.required_proofs else "optional"
    rows = [("verification", f"{check.id}: {one_line(check.description, MAX_TEXT)} ({need})")]
    if check.command is None:
        rows.append(("  runs", "nothing: it is the agent's statement"))
    else:
        # A command is shown exactly, since a line break in it starts another command.
        rows += [("  runs", line) for line in check.command.split("\n")]
        files = count(len(protection.covered(check.protect, terms.protected)), "file")
        patterns = ", ".join(map(one_line, check.protect))
        usual = "its scripts, tests and runner settings"
        rows.append(("  protects", f"{patterns} ({files}), and {usual}" if patterns else usual))
    if check.inputs:
        rows.append(("  reads", ", ".join(map(one_line, check.inputs))))
    if check.timeout:
        rows.append(("  deadline", format_duration(check.timeout)))
    return [f"{label:<14}{text}" for label, text in rows]
