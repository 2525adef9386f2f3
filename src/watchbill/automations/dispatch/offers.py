"""Recording what ended runs have left, and putting it before the owner."""

from collections.abc import Sequence

from watchbill.agents.journal import Outcome
from watchbill.automations.definitions.definition import AgentWork
from watchbill.automations.receipts import Receipt
from watchbill.automations.runs import journal, origins
from watchbill.automations.runs.tasks import Claim
from watchbill.automations.states import RunStatus, Trigger
from watchbill.changes import held_calls, store
from watchbill.changes.decisions import WorkState
from watchbill.changes.work import Check, Work, abridged
from watchbill.config.automations import Land
from watchbill.ledger import Tx


def record(tx: Tx, ended: Sequence[tuple[Claim, Receipt]]) -> dict[str, Work]:
    """Returns, by run, the work that now waits for the owner."""
    offered = {}
    for claim, receipt in ended:
        job, result = claim.definition.work, receipt.result
        if not isinstance(job, AgentWork):
            continue
        calls = _hold(tx, claim.task.id) if job.hold and not receipt.failure else ()
        # Left alone, a check that was changed in place would be the next run's base.
        is_in_doubt = receipt.failure is not None and is_offered(receipt)
        if result.branch or calls or is_in_doubt:
            is_by_hand = claim.task.trigger is Trigger.MANUAL
            continues = tuple(origins.continued_by(tx, claim.task.id)) if is_by_hand else ()
            work = _work(claim, job, receipt).but(calls=calls, continues=continues)
            # Two events may well call for the same thing twice. Two nights do not.
            may_replace = bool(result.branch or continues) or claim.task.is_a_slot
            store.add(tx, work, WorkState.WAITING, is_due=may_replace and is_offered(receipt))
            if is_offered(receipt):
                store.offer(tx, work)
                offered[work.run_id] = work
        elif result.edits:
            store.add(tx, _work(claim, job, receipt), WorkState.LANDED)
        elif receipt.status is RunStatus.UNKNOWN and job.changes_files:
            store.add(tx, _work(claim, job, receipt), WorkState.INTERRUPTED, is_due=True)
    return offered


def is_offered(receipt: Receipt) -> bool:
    """A change to the check can be honest. Other failed work is landed only when asked for."""
    return receipt.failure is None or receipt.failure.code == "check-changed"


def _hold(tx: Tx, run_id: str) -> tuple[str, ...]:
    asked = journal.calls_of_last_try(tx, run_id, Outcome.HELD)
    held_calls.add(tx, run_id, ((call.tool, call.arguments) for call in asked))
    return tuple(call.words for call in held_calls.of_run(tx, run_id))


def _work(claim: Claim, job: AgentWork, receipt: Receipt) -> Work:
    definition, result, checks = claim.definition, receipt.result, []
    if job.verify:
        timeout = definition.limits.timeout
        checks.append(Check(command=job.verify, protect=job.protect or (), timeout=timeout))
    return Work(
        run_id=claim.task.id,
        job=definition.id,
        workspace=definition.workspace,
        preset=definition.preset,
        definition=claim.digest,
        account=abridged(result.output),
        base=result.base,
        branch=result.branch,
        edits=result.edits,
        kept=result.kept,
        checks=tuple(checks),
        verification=result.verification,
        unverified=receipt.failure and f"the run ended {receipt.summary}",
        cost=receipt.usage.cost,
        land=job.land or Land.MERGE,
    )
