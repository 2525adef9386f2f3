"""What the owner is told to type. Denials, notices, reports and tools all say it the same way."""

from collections.abc import Sequence

from watchbill.runbooks.requests import NO_OPTION
from watchbill.runbooks.runbook import Decision, Job, Runbook
from watchbill.runbooks.states import ENDED, State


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


def briefing(runbook: Runbook) -> str:
    """All that the owner needs to decide, in plain text."""
    decision = runbook.decision
    assert decision is not None
    lines = [f"Runbook {runbook.run_id} is {runbook.state.words}: {one_line(decision.reason)}"]
    if decision.question:
        lines.append(one_line(decision.question))
    lines += ["", "To answer, send one of these lines as a whole message:"]
    for option in decision.options:
        advice = " (recommended)" if option.id == decision.recommendation else ""
        lines.append(f"  RUNBOOK RESUME {decision.id}:{option.id}")
        lines.append(f"      {one_line(option.summary, 500)}{advice}")
    if not decision.options:
        lines += [f"  RUNBOOK RESUME {answers(decision)[0]}", "      Go on with the same plan."]
    lines += [
        f"  RUNBOOK REVISE {decision.id}",
        "      With your own idea on the lines below it.",
        f"Or, in a terminal: watchbill runbook resume {decision.id}:"
        + ("OPTION" if decision.options else NO_OPTION),
    ]
    return "\n".join(lines)


def still_running(jobs: Sequence[Job]) -> str:
    return f"The host reports as still running: {some([str(job) for job in jobs])}."


def how_jobs_settle(run_id: str) -> str:
    return (
        "Stop that work or wait for it; the host reports again when the agent's turn ends. If the"
        f" host has gone, the owner runs `watchbill runbook forget-jobs {run_id}`."
    )


def some(items: Sequence[str], limit: int = 10) -> str:
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + more


def one_line(text: str, limit: int = 2000) -> str:
    """Text that cannot pass for a line of Watchbill's own."""
    line = " ".join(text.split())
    return line if len(line) <= limit else line[: limit - 1] + "…"
