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
from watchbill.changes.store import Held
from watchbill.changes.work import Check, Work, abridged
from watchbill.config.automations import Land
from watchbill.ledger import Tx


def record(tx: Tx, ended: Sequence[tuple[Claim, Receipt]]) -> dict[str, str]:
    """Returns, by run, what its message is to say of the work that it left."""
    reports = {}
    for claim, receipt in ended:
        job, result = claim.definition.work, receipt.result
        if not isinstance(job, AgentWork):
            continue
        calls = _hold(tx, claim.task.id) if job.hold and not receipt.failure else ()
        # A check that was changed in place waits, even if that was an earlier run's doing.
        is_in_doubt = receipt.failure is not None and is_offered(receipt)
        if result.branch or calls or is_in_doubt:
            continues = _continued(tx, claim)
            work = _work(claim, job, receipt).but(calls=calls, continues=continues)
            # Two events may well call for the same thing twice. Two nights do not.
            may_replace = bool(result.branch or continues) or claim.task.is_a_slot
            store.add(tx, work, WorkState.WAITING, is_due=may_replace and is_offered(receipt))
            if is_offered(receipt):
                store.offer(tx, work)
                reports[work.run_id] = work.offer
        elif result.edits:
            work = _work(claim, job, receipt).but(continues=_continued(tx, claim))
            _record_in_place(tx, work)
            if result.edits.diffstat and not work.unverified:
                reports[work.run_id] = work.offer if work.checks else work.footnote
        elif job.changes_files and _may_have_left_work(receipt):
            store.add(tx, _work(claim, job, receipt), WorkState.INTERRUPTED, is_due=True)
    return reports


def is_offered(receipt: Receipt) -> bool:
    """A change to the check can be honest. Other failed work is landed only when asked for."""
    return receipt.failure is None or receipt.failure.code == "check-changed"


def _may_have_left_work(receipt: Receipt) -> bool:
    """Nobody saw its end, or git could not keep what the agent wrote."""
    is_git_failure = receipt.failure is not None and receipt.failure.code == "git-failed"
    return receipt.status is RunStatus.UNKNOWN or bool(is_git_failure and receipt.prompt_sent)


def _record_in_place(tx: Tx, work: Work) -> None:
    assert work.edits is not None
    if work.unverified:  # Until it is decided, what it did to the check counts against later runs.
        store.add(tx, work, WorkState.WAITING if work.checks else WorkState.LANDED)
        return
    last = store.newest(tx, work)
    is_news = bool(work.edits.diffstat) and not (last and _is_routine(work, last))
    state = WorkState.WAITING if is_news else WorkState.LANDED
    may_follow = bool(work.edits.diffstat and store.waiting(tx, [work.job]))
    store.add(tx, work, state, is_due=may_follow or bool(work.continues))
    if is_news:
        store.offer(tx, work)


def _is_routine(work: Work, last: Held) -> bool:
    """Whether it only added files or rewrote its own, as a nightly report does."""
    own, earlier = work.edits, last.work.edits
    is_unopposed = last.state in (WorkState.WAITING, WorkState.LANDED)
    if work.checks or not (own and earlier and is_unopposed):
        return False
    return last.work.definition == work.definition and {*own.replaced} <= {*earlier.written}


def _continued(tx: Tx, claim: Claim) -> tuple[str, ...]:
    is_by_hand = claim.task.trigger is Trigger.MANUAL
    return tuple(origins.continued_by(tx, claim.task.id)) if is_by_hand else ()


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
        unverified=receipt.failure and f"the run ended {receipt.ending}",
        cost=receipt.usage.cost,
        land=job.land or Land.MERGE,
    )
