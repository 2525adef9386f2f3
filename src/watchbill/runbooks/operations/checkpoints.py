"""Checkpoints: a milestone closes only when Watchbill's own run of its checks agrees."""

from dataclasses import dataclass

from watchbill.base.cancel import CancelSignal
from watchbill.base.errors import BadInput, Refused, suggest
from watchbill.base.phrases import some
from watchbill.runbooks import store
from watchbill.runbooks.files import reports
from watchbill.runbooks.files.workspace import Snapshot
from watchbill.runbooks.model import messages
from watchbill.runbooks.model.contract import Verification
from watchbill.runbooks.model.evidence import Evidence
from watchbill.runbooks.model.requests import Checkpoint, Claim
from watchbill.runbooks.model.runbook import RunbookDetails
from watchbill.runbooks.model.states import State
from watchbill.runbooks.model.status import Status
from watchbill.runbooks.operations import check_files, checks, lease, notices
from watchbill.runbooks.operations.handle import RunbookHandle
from watchbill.runbooks.operations.notices import Event


@dataclass(frozen=True)
class _Plan:
    commands: list[Verification]
    statements: list[Claim]


def checkpoint(
    handle: RunbookHandle, request: Checkpoint, cancel: CancelSignal | None = None
) -> Status:
    """Verify, and close the milestone if one is named. Failed checks are recorded, then refused."""
    request = handle.scrubbed(request)
    details = handle.read(State.EXECUTING)
    _require_order(details, request)
    plan = _plan(details, request)
    with lease.hold(handle, details, State.EXECUTING, cancel) as held:
        before = handle.files.snapshot()
        check_files.require_unaltered(held, details, plan.commands, before)
        evidence = [checks.run(held, details, each, before) for each in plan.commands]
        after = handle.files.snapshot() if plan.commands else before
        check_files.require_unaltered(held, details, plan.commands, after)
        evidence += [_statement(handle, details, claim, after) for claim in plan.statements]
        if failed := [each for each in evidence if not each.passed]:
            with held.commit() as tx:
                store.add_evidence(tx, handle.key, evidence)
        else:
            notice = _close(held, details, request, evidence, after)
    if failed:
        handle.publish(seen=after)
        message = "\n".join(messages.failure(each) for each in failed)
        raise Refused("check-failed", message, "Fix the work, and make the checkpoint again.")
    return handle.publish(notice, after)


def _require_order(details: RunbookDetails, request: Checkpoint) -> None:
    active = details.runbook.active
    if request.milestone is None:
        if request.next:
            message = "A next milestone is named, but none to close."
            raise BadInput("invalid-input", message, "Name the milestone that is done as well.")
        return
    if request.milestone != active:
        remedy = f"The active one is {active}." if active else "All are verified: finish instead."
        raise Refused("not-active", f"{request.milestone} is not the active milestone.", remedy)
    pending = [each for each in details.open_milestones if each != active]
    if pending and request.next not in pending:
        message = "The checkpoint must name a pending milestone as the next one."
        raise Refused("next-milestone", message, f"Choose from: {some(pending)}.")
    if request.next and not pending:
        message = f"No milestone is pending after {active}."
        raise Refused("next-milestone", message, "Leave the next milestone out.")


def _plan(details: RunbookDetails, request: Checkpoint) -> _Plan:
    contract = details.contract
    proofs = contract.proofs
    claims = {claim.id: claim for claim in _claims(details, request)}
    own = contract.milestone(request.milestone).verifications if request.milestone else ()
    wanted = [*own, *claims]
    if not own and not request.verifications:
        wanted += [each.id for each in contract.required_proofs if each.command]
    chosen = [proofs[each] for each in dict.fromkeys(wanted)] or contract.required_proofs
    plan = _Plan([], [])
    for proof in chosen:
        claim = claims.get(proof.id, Claim(id=proof.id))
        if proof.command and (claim.passed is not None or claim.evidence):
            message = f"{proof.id} has a command, so only Watchbill's own run gives its result."
            raise Refused("not-yours-to-report", message, "Name it with no result or evidence.")
        if proof.command:
            plan.commands.append(proof)
        elif claim.passed is None or claim.evidence is None:
            message = f"{proof.id} has no command, so it needs the agent's statement."
            raise Refused("statement-needed", message, "Say whether it passed, with the evidence.")
        else:
            plan.statements.append(claim)
    return plan


def _claims(details: RunbookDetails, request: Checkpoint) -> list[Claim]:
    """What the agent names. Its note on a criterion with no verification is a statement."""
    proofs = details.contract.proofs
    criteria = [each.id for each in details.contract.success_criteria]
    for claim in request.verifications:
        if claim.id not in proofs:
            message = f"There is no verification {claim.id!r}."
            raise BadInput("not-found", message, suggest(claim.id, proofs))
    for note in request.criteria:
        if note.id not in criteria:
            message = f"There is no criterion {note.id!r}."
            raise BadInput("not-found", message, suggest(note.id, criteria))
    stated = [each for each in request.criteria if each.id in proofs]
    notes = [Claim(id=each.id, passed=each.met, evidence=each.evidence) for each in stated]
    return [*request.verifications, *notes]


def _statement(
    handle: RunbookHandle, details: RunbookDetails, claim: Claim, snapshot: Snapshot
) -> Evidence:
    return Evidence(
        verification=claim.id,
        revision=details.revision.number,
        terms=details.revision.terms.of(claim.id),
        passed=bool(claim.passed),
        output=claim.evidence or "",
        fingerprint=checks.fingerprint(handle, details.contract.proofs[claim.id], snapshot),
        at=handle.instance.clock.now(),
    )


def _close(
    held: lease.Lease,
    details: RunbookDetails,
    request: Checkpoint,
    evidence: list[Evidence],
    snapshot: Snapshot,
) -> notices.Notice | None:
    handle, runbook = held.handle, held.runbook
    changes = handle.files.changes(runbook.last_subject, snapshot)
    if request.milestone:
        runbook = runbook.but(
            active=request.next,
            verified=(*runbook.verified, request.milestone),
            last_subject=handle.files.keep(snapshot),
        )
    with held.commit() as tx:
        report = reports.checkpoint(details, request, evidence, changes, tx.now)
        saved = store.save(tx, handle.config, runbook)
        store.add_evidence(tx, handle.key, evidence)
        store.add_report(tx, handle.key, report)
        if request.milestone is None:
            return None
        text = messages.progress(report.headline, request.outcome, evidence)
        return notices.post(tx, handle.config, details, saved, Event.VERIFIED, text)
