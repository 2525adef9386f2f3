"""What the owner is told to type. Denials, notices, reports and tools all say it the same way."""

import re
from collections.abc import Sequence

from watchbill.base.phrases import some
from watchbill.base.prefixes import starts
from watchbill.runbooks.model.drive import Drive
from watchbill.runbooks.model.evidence import Evidence
from watchbill.runbooks.model.requests import NO_OPTION
from watchbill.runbooks.model.runbook import Decision, FileChanges, Job, Resolution, Runbook
from watchbill.runbooks.model.states import ENDED, State

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

_DIFF_LINES = 40


def how_to_approve(challenge: str) -> str:
    return (
        f"The owner runs `watchbill approve {challenge}`, or sends this as a whole message:"
        f" RUNBOOK APPROVE {challenge}"
    )


def answers(decision: Decision) -> list[str]:
    """What may follow RUNBOOK RESUME."""
    options = [option.id for option in decision.options] or [NO_OPTION]
    return [f"{decision.id}:{option}" for option in options]


def way_out(runbook: Runbook) -> str:
    """How a runbook that fences changes stops doing so."""
    if runbook.decision and runbook.challenge:
        return (
            f"To go on, the owner approves the revision {runbook.challenge} and resumes with it, or"
            f" answers {runbook.decision.id}. `watchbill runbook status` shows the lines to type."
        )
    if runbook.decision:
        choices = " or ".join(f"RUNBOOK RESUME {each}" for each in answers(runbook.decision))
        return (
            f"To go on, the owner sends {choices} as a whole message, or runs"
            " `watchbill runbook resume` with the same answer."
        )
    if runbook.state is State.FINISHING:
        return "Wait for the Finish Gate to answer. If its process has died, try again in a minute."
    if runbook.state in ENDED:
        return (
            "The owner frees it by sending RUNBOOK RELEASE as a whole message, by running"
            f" `watchbill runbook release {runbook.run_id}`, or by approving a new runbook."
        )
    return ""


def reminder(runbook: Runbook) -> str:
    """What the agent must not end its turn without."""
    if runbook.awaits_draft:
        return "The owner asked for a revision. Call runbook_status."
    if runbook.decision:
        return f"Tell the owner this, with the lines exactly as they are:\n{briefing(runbook)}"
    if runbook.state is State.EXECUTING and runbook.active is None:
        return f"Runbook {runbook.run_id} is not done until runbook_finish says so. Call it."
    return ""


def briefing(runbook: Runbook, *, driven: bool = False) -> str:
    """All that the owner needs to decide, in plain text. A driven runbook has no chat."""
    decision = runbook.decision
    assert decision is not None
    lines = [f"Runbook {runbook.run_id} is {runbook.state.words}: {one_line(decision.reason)}"]
    if decision.diff:
        diff = decision.diff.splitlines()
        lines += [f"  | {line[:200]}" for line in diff[:_DIFF_LINES]]
        lines += ["  | ... The newest report has the rest."] * (len(diff) > _DIFF_LINES)
    if decision.question:
        lines.append(one_line(decision.question))
    if driven:
        lines += ["", "To answer, run one of these:"]
        resume, approve = "watchbill runbook resume", "watchbill approve"
        revise = f'watchbill runbook revise {decision.id} "IDEA"', "Ask for something else."
    else:
        lines += ["", "To answer, send one of these lines as a whole message:"]
        resume, approve = "RUNBOOK RESUME", "RUNBOOK APPROVE"
        revise = f"RUNBOOK REVISE {decision.id}", "With your own idea on the lines below it."
    ways = [(f"{resume} {answer}", effect) for answer, effect in _effects(decision)]
    if runbook.challenge:
        ways.append((f"{approve} {runbook.challenge}", "Approve the revised draft."))
        ways.append((f"{resume} {runbook.challenge}", "Then go on with it."))
    for line, effect in (*ways, revise):
        lines += [f"  {line}", f"      {effect}"]
    if not driven:
        option = "OPTION" if decision.options else NO_OPTION
        lines.append(f"Or, in a terminal: watchbill runbook resume {decision.id}:{option}")
    return "\n".join(lines)


def no_draft(drive: Drive) -> str:
    where = f"result {drive.last_turn[:8]}" if drive.last_turn else f"history {drive.automation_id}"
    return f"The agent drafted no revision. `watchbill {where}` shows why."


def _effects(decision: Decision) -> list[tuple[str, str]]:
    """Each answer, and what it leads to."""
    effects = [
        one_line(option.summary, 500)
        + (" (recommended)" if option.id == decision.recommendation else "")
        for option in decision.options
    ]
    return list(zip(answers(decision), effects or ["Go on with the same plan."], strict=True))


def means(typed: str, id_: str) -> bool:
    """Whether a person typed this id, or its beginning, in any letter case."""
    return bool(typed.strip().partition("-")[2]) and starts(typed, id_)


def failure(evidence: Evidence) -> str:
    if evidence.command is None:
        return f"{evidence.verification} {evidence.verdict}: {one_line(evidence.output)}"
    ending = evidence.output[-2000:].split("\n")[-20:] if evidence.output else []
    lines = [f"{evidence.verification} {evidence.verdict} (`{one_line(evidence.command, 200)}`)."]
    return "\n".join(lines + [f"  | {line}" for line in ending])


def progress(headline: str, said: str, evidence: Sequence[Evidence]) -> str:
    verdicts = some([f"{each.verification} {each.verdict}" for each in evidence], between="; ")
    return f"{headline}\nChecks: {verdicts}.\nThe agent says: {one_line(said)}"


def answered(answer: Resolution) -> str:
    asked = one_line(answer.asked, 500)
    return f'Asked "{asked}", the owner chose {answer.choice}: {one_line(answer.summary)}'


def meanwhile(changes: FileChanges) -> str:
    which = one_line(some(changes.paths)) or "it is not known which"
    return f"Files changed during the pause: {which}."


def still_running(jobs: Sequence[Job]) -> str:
    return f"Still running: {some([one_line(str(job), 200) for job in jobs])}."


def how_jobs_settle(run_id: str) -> str:
    return (
        "Stop that work or wait for it; the host reports again when the agent's turn ends. If the"
        f" host has gone, the owner runs `watchbill runbook forget-jobs {run_id}`."
    )


def one_line(text: str, limit: int = 2000) -> str:
    """Text that cannot pass for a line of Watchbill's own."""
    line = " ".join(_CONTROLS.sub(" ", text).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"
