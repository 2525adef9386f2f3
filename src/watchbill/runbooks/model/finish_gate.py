"""The Finish Gate's conditions. They depend on the ledger alone, and nothing overrides them."""

from watchbill.base.phrases import some
from watchbill.runbooks.model import messages
from watchbill.runbooks.model.contract import Verification
from watchbill.runbooks.model.runbook import RunbookDetails
from watchbill.runbooks.model.states import State


def objections(details: RunbookDetails) -> list[str]:
    """Every reason not to enter the gate. A failed check alone is none, since it is run again."""
    reasons = _shortfalls(details)
    failed = [
        proof
        for proof in (details.contract.required_proofs if details.revisions else ())
        if proof.command and proof.id in details.latest and not details.latest[proof.id].passed
    ]
    return reasons if len(reasons) > len(failed) else []


def _shortfalls(details: RunbookDetails) -> list[str]:
    runbook = details.runbook
    reasons = []
    if runbook.state is not State.EXECUTING:
        reasons.append(f"The runbook is {runbook.state.words}, not executing.")
    elif details.checking:
        reasons.append("Another call is running checks.")
    if decision := runbook.decision:
        what = "blocker" if runbook.state is State.BLOCKED else "decision"
        reasons.append(
            f"The {what} {decision.id} is open: {messages.one_line(decision.reason, 200)}"
        )
    if not details.revisions:
        return reasons
    reasons += [f"Milestone {each} is not verified." for each in details.open_milestones]
    for proof in details.contract.required_proofs:
        if lack := _lack(details, proof):
            reasons.append(f"{_subject(details, proof)} {lack}.")
    # The others are waited for inside the gate.
    if jobs := [job for job in details.jobs if not job.ends_under_the_fence]:
        reasons.append(f"{messages.still_running(jobs)} {messages.how_jobs_settle(runbook.run_id)}")
    return reasons


def _lack(details: RunbookDetails, proof: Verification) -> str | None:
    if evidence := details.latest.get(proof.id):
        return None if evidence.passed else f"last {evidence.verdict}"
    if any(each.verification == proof.id for each in details.proofs.evidence):
        return (
            f"has evidence only from before {details.revision.name}, which changed its terms;"
            " verify it again with a checkpoint"
        )
    return "has no evidence"


def _subject(details: RunbookDetails, proof: Verification) -> str:
    required = [each for each in details.contract.success_criteria if each.required]
    criteria = [each.id for each in required if each.proof == proof.id]
    if criteria == [proof.id]:
        return f"Required criterion {proof.id}"
    needed_for = f", needed for {some(criteria)}," if criteria else ""
    return f"Required verification {proof.id}{needed_for}"
