"""The owner's answers to a pause: one of its options, or a revised draft."""

from collections.abc import Sequence

from watchbill.base import unattended
from watchbill.base.errors import BadInput, Refused, suggest
from watchbill.base.userfiles import Source
from watchbill.ledger import Tx
from watchbill.policy import audit, proposals
from watchbill.policy.proposals import ProposalState
from watchbill.runbooks import store
from watchbill.runbooks.files import reports
from watchbill.runbooks.folder import REVISION_DRAFT
from watchbill.runbooks.model import drafts, messages, protection, status
from watchbill.runbooks.model.requests import NO_OPTION, Idea
from watchbill.runbooks.model.revisions import Revision, RevisionKind, contract_changes
from watchbill.runbooks.model.runbook import Decision, Option, Resolution, Runbook, RunbookDetails
from watchbill.runbooks.model.states import PAUSED, State
from watchbill.runbooks.model.status import Status
from watchbill.runbooks.operations import approvals, check_files
from watchbill.runbooks.operations.approvals import Offer
from watchbill.runbooks.operations.handle import RunbookHandle


def resume(
    handle: RunbookHandle, answer: str, reopen: Sequence[str] = (), *, drop_revision: bool = False
) -> Status:
    """Take `D-...:OPTION` or `R-...`: record the resolution, add the revision, and go on.

    An option replaces a revision that the owner has approved only with `drop_revision`.
    """
    unattended.require_owner("resume a runbook")
    details = handle.read(*PAUSED)
    if details.jobs:
        remedy = messages.how_jobs_settle(handle.run_id)
        raise Refused("jobs-running", messages.still_running(details.jobs), remedy)
    decision = _decision(details)
    present = handle.files.snapshot()
    changes = handle.files.changes(decision.subject, present)
    with handle.change(details.runbook) as tx:
        if answer.strip().upper().startswith(f"{approvals.REVISION_PREFIX}-"):
            option = _revised(tx, handle, details, answer)
            authority = option.id
        else:
            option = _chosen(details, answer)
            authority = f"{decision.id}:{option.id}"
            if not drop_revision:
                _require_none_approved(tx, details.runbook, authority)
            approvals.withdraw(tx, handle.config, details.runbook, "An option was chosen instead.")
        revision = Revision(
            number=details.revision.number + 1,
            kind=option.kind,
            parent=details.revision.digest,
            terms=option.terms,
            authority=authority,
            made_at=tx.now,
        )
        replanned = _replanned(details, revision)
        reopened = _asked_to_reopen(details, revision, replanned, reopen) or _reopened(
            replanned, option
        )
        resolution = Resolution(
            decision=decision.id,
            choice=option.id,
            summary=option.summary,
            revision=revision.name,
            asked=decision.question or decision.reason,
            reopened=reopened,
            changed_while_paused=changes,
        )
        resumed = replanned.but(
            state=State.EXECUTING,
            decision=None,
            challenge=None,
            resolution=resolution,
            active=reopened or replanned.active,
            verified=tuple(each for each in replanned.verified if each != reopened),
        )
        events = details.proofs.events_for(revision)
        store.record(tx, audit.OWNER, "resume", store.save(tx, handle.config, resumed), authority)
        store.add_revision(tx, handle.key, revision, events)
        store.add_report(tx, handle.key, reports.resolution(details, resolution, revision, events))
    return handle.publish(seen=present)


def take_up(handle: RunbookHandle) -> Status:
    """The agent's side of a resume. It decides nothing, and learns what the owner decided."""
    handle.read(State.EXECUTING)
    return handle.publish()


def revise(handle: RunbookHandle, decision_id: str, idea: str) -> Status:
    """Stay paused, and open a draft for the owner's own idea."""
    unattended.require_owner("ask for a revision")
    idea = handle.scrubbed(Source("the request").validate(Idea, {"idea": idea})).idea
    details = handle.read(*PAUSED)
    decision = _require_decision(details, decision_id)
    prompt = f"# Revision of {handle.run_id}\n\nSay here what changes, and why."
    prose = f"{details.background.removesuffix(prompt).strip()}\n\n{prompt}".lstrip()
    text = decision.draft or drafts.around(drafts.as_json(details.contract), prose)
    opened = decision.but(idea=idea, draft=text)
    with handle.change(details.runbook) as tx:
        approvals.withdraw(tx, handle.config, details.runbook, "The owner asked for another.")
        saved = store.save(tx, handle.config, details.runbook.but(decision=opened, challenge=None))
        store.record(tx, audit.OWNER, "revise", saved, decision.id)
    return handle.publish()


def draft_revision(handle: RunbookHandle, text: str) -> Status:
    """Replace the open revision draft, and put it to the owner under a challenge."""
    details = handle.read(*PAUSED)
    decision = _decision(details)
    if decision.idea is None:
        message = "The owner has not asked for a revision."
        raise Refused("no-revision-open", message, status.next_step(details))
    name, secrets = handle.folder.path(REVISION_DRAFT), handle.instance.secrets()
    parsed = drafts.parse(text.encode(errors="replace"), name, handle.run_id, secrets)
    before = details.revision.terms
    protected = before.protected
    if contract_changes(before.contract, parsed.contract):
        present, checks = handle.files.snapshot(), parsed.contract.verifications
        new_checks = [each for each in checks if each not in before.contract.verifications]
        check_files.require_matches(new_checks, present)
        protected = protection.freeze(checks, present.files, before.protected)
    terms = before.but(contract=parsed.contract, protected=protected, draft=parsed.text)
    drafted = details.runbook.but(decision=decision.but(draft=parsed.text))
    with handle.change(details.runbook) as tx:
        approvals.ask(tx, handle.config, details, drafted, Offer(terms=terms, sha256=parsed.sha256))
    return handle.publish()


def _decision(details: RunbookDetails) -> Decision:
    assert details.runbook.decision is not None
    return details.runbook.decision


def _require_decision(details: RunbookDetails, typed: str) -> Decision:
    decision = _decision(details)
    if not messages.means(typed, decision.id):
        message = f"{typed[:80]!r} is not the open decision."
        raise Refused("wrong-decision", message, messages.way_out(details.runbook))
    return decision


def _chosen(details: RunbookDetails, answer: str) -> Option:
    decision_id, _, typed = answer.partition(":")
    decision = _require_decision(details, decision_id)
    terms = details.revision.terms.but(draft=None)
    plain = Option(id=NO_OPTION, summary="Go on with the same plan.", terms=terms)
    for option in decision.options or [plain]:
        if option.id.casefold() == typed.strip().casefold():
            return option
    message = f"{answer.strip()[:80]!r} names none of the decision's options."
    raise BadInput(
        "no-such-option", message, f"Choose from: {', '.join(messages.answers(decision))}"
    )


def _require_none_approved(tx: Tx, runbook: Runbook, answer: str) -> None:
    challenge = runbook.challenge
    if challenge and proposals.get(tx, challenge).state is ProposalState.APPROVED:
        raise Refused(
            "revision-approved",
            f"You approved the revision {challenge}, and this answer would drop it.",
            f"Go on with it: `watchbill runbook resume {challenge}`. Or go on without it:"
            f" `watchbill runbook resume {answer} --drop-revision`.",
        )


def _revised(tx: Tx, handle: RunbookHandle, details: RunbookDetails, answer: str) -> Option:
    challenge, offer = details.runbook.challenge, approvals.offered(details.proposal)
    if challenge is None or offer is None or not messages.means(answer, challenge):
        message = f"{answer.strip()[:80]!r} is not the open revision draft."
        raise Refused("stale-challenge", message, messages.way_out(details.runbook))
    changes_contract = contract_changes(details.contract, offer.terms.contract)
    if not changes_contract:
        approvals.approve(tx, handle.config, challenge)
    return Option(
        id=challenge,
        summary=_decision(details).idea or "",
        terms=approvals.require_approved(tx, challenge).terms,
        kind=RevisionKind.CONTRACT_CHANGE if changes_contract else RevisionKind.PLAN_CHANGE,
    )


def _replanned(details: RunbookDetails, revision: Revision) -> Runbook:
    """A verified milestone stays so only while the new plan asks the same of it."""
    runbook = details.runbook
    done = {details.contract.milestone(each).promise for each in runbook.verified}
    milestones = revision.contract.milestones
    pending = [each.id for each in milestones if each.promise not in done]
    return runbook.but(
        title=revision.contract.title,
        revision=revision.number,
        verified=tuple(each.id for each in milestones if each.promise in done),
        active=runbook.active if runbook.active in pending else next(iter(pending), None),
    )


def _asked_to_reopen(
    details: RunbookDetails, revision: Revision, replanned: Runbook, named: Sequence[str]
) -> str | None:
    """If all had ended at the pause, the owner's choice comes before any that the new plan adds."""
    if not named:
        return None
    still_open = replanned.active if details.runbook.active else None
    choices = [each.id for each in revision.contract.milestones]
    if still_open is None and len(named) == 1 and named[0] in choices:
        return named[0]
    message = "A resume reopens exactly one verified milestone, and only when all have ended."
    hint = f"{still_open} is open." if still_open else suggest(named[0], choices)
    raise Refused("cannot-reopen", message, hint)


def _reopened(replanned: Runbook, option: Option) -> str | None:
    """The agent's wish, which is passed over where it cannot be met."""
    named = option.reopen
    fits = replanned.active is None and len(named) == 1 and named[0] in replanned.verified
    return named[0] if fits else None
