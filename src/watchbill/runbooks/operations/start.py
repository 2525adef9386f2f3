"""The Start Gate: from a draft to the first revision, by way of the owner."""

from collections.abc import Sequence

from watchbill.base.errors import BadInput, Refused
from watchbill.base.phrases import some
from watchbill.policy.proposals import Proposal, ProposalState
from watchbill.runbooks import store
from watchbill.runbooks.files import reports
from watchbill.runbooks.folder import DRAFT
from watchbill.runbooks.model import drafts, protection, status
from watchbill.runbooks.model.revisions import Revision, RevisionKind, Terms
from watchbill.runbooks.model.runbook import Runbook, RunbookDetails
from watchbill.runbooks.model.states import ENDED, State
from watchbill.runbooks.model.status import Status
from watchbill.runbooks.operations import approvals, check_files
from watchbill.runbooks.operations.approvals import Offer
from watchbill.runbooks.operations.handle import RunbookHandle


def draft(handle: RunbookHandle, text: str | None = None) -> Status:
    """Write the draft. With no text, write a template unless there is a draft already."""
    folder, title = handle.folder, handle.run_id
    data = None if text is None else text.encode(errors="replace")
    if data is not None:
        secrets = handle.instance.secrets()
        title = drafts.parse(data, folder.path(DRAFT), handle.run_id, secrets).contract.title
    elif drafts.read(folder) is None:
        data = drafts.template(handle.run_id).encode()
    _defining(handle, title)
    if data is not None:
        folder.write(DRAFT, data)
    return handle.publish()


def draft_from_goal(handle: RunbookHandle, goal: str, checks: Sequence[str]) -> Status:
    """Write a complete draft, in place of nothing but an untouched template."""
    text = drafts.from_goal(handle.run_id, goal, checks)
    replaceable = (None, drafts.template(handle.run_id).encode(), text.encode(errors="replace"))
    if drafts.read(handle.folder) not in replaceable:
        remedy = "Edit or delete it, or choose another id."
        raise BadInput("draft-exists", f"There is a {handle.folder.path(DRAFT)} already.", remedy)
    return draft(handle, text)


def to_approve(handle: RunbookHandle) -> Proposal | None:
    """What the owner must approve before it can begin, from the draft as it is now."""
    details = handle.read()
    if details.runbook.state is not State.DEFINING:
        return None
    if details.proposal is None or details.proposal.state is not ProposalState.APPROVED:
        prepare(handle)
    proposal = handle.read().proposal
    return proposal if proposal and proposal.state is ProposalState.PENDING else None


def prepare(handle: RunbookHandle) -> Status:
    """Freeze the draft, and put it to the owner under a challenge."""
    name = handle.folder.path(DRAFT)
    data = drafts.read(handle.folder)
    if data is None:
        remedy = f"Write it, or start from a template with `watchbill runbook new {handle.run_id}`."
        raise BadInput("no-draft", f"There is no {name} in {handle.workspace}.", remedy)
    parsed = drafts.parse(data, name, handle.run_id, handle.instance.secrets())
    contract = parsed.contract
    details = _defining(handle, contract.title)
    present = handle.files.snapshot()
    check_files.require_matches(contract.verifications, present)
    terms = Terms(
        contract=contract,
        protected=protection.freeze(contract.verifications, present.files, {}),
        base=check_files.take_base(handle, contract.verifications),
        draft=parsed.text,
    )
    with handle.change(details.runbook) as tx:
        titled = details.runbook.but(title=contract.title)
        approvals.ask(tx, handle.config, details, titled, Offer(terms=terms, sha256=parsed.sha256))
    return handle.publish()


def begin(handle: RunbookHandle) -> Status:
    """Spend the approved challenge, and make R001 from the approved bytes."""
    details = handle.read()
    runbook = details.runbook
    if details.revisions:
        message = (
            f"{handle.run_id} has begun already, and {details.revisions[0].authority} is spent."
        )
        raise Refused("challenge-spent", message, status.next_step(details))
    if runbook.challenge is None:
        message = f"Runbook {handle.run_id} has no draft that the owner approved."
        raise Refused("not-approved", message, status.next_step(details))
    snapshot = handle.files.snapshot()
    subject = handle.files.keep(snapshot)
    with handle.change(runbook) as tx:
        offer = approvals.require_approved(tx, runbook.challenge)
        approvals.require_unchanged(handle.folder, offer)
        revision = Revision(
            number=1,
            kind=RevisionKind.INITIAL,
            parent=None,
            terms=_still_protecting(offer.terms, snapshot.files),
            authority=runbook.challenge,
            made_at=tx.now,
        )
        begun = runbook.but(
            state=State.EXECUTING,
            revision=1,
            challenge=None,
            active=revision.contract.milestones[0].id,
            first_subject=subject,
            last_subject=subject,
        )
        store.record(
            tx, store.AGENT, "begin", store.save(tx, handle.config, begun), revision.authority
        )
        store.add_revision(tx, handle.key, revision)
        store.add_report(tx, handle.key, reports.plan_approved(revision, offer.sha256))
        store.mark(tx, handle.instance.home)
    return handle.publish()


def _defining(handle: RunbookHandle, title: str) -> RunbookDetails:
    """The runbook before its start. It is created if need be."""
    with handle.instance.ledger.write() as tx:
        found = store.find(tx, handle.key)
        if found is None:
            new = Runbook(run_id=handle.run_id, workspace=str(handle.workspace), title=title)
            store.create(tx, handle.config, new)
            store.mark(tx, handle.instance.home)
        elif found.state in ENDED:
            message = f"Runbook {handle.run_id} is {found.state.words}, and its record is kept."
            raise Refused("id-taken", message, "Choose another id for the new work.")
    if found is None:
        handle.publish()
    return handle.read(State.DEFINING)


def _still_protecting(terms: Terms, present: protection.Files) -> Terms:
    """The approved terms, which also protect files that were added while the owner read them."""
    checks = terms.contract.verifications
    if altered := protection.altered(checks, terms.protected, present):
        message = f"Protected files changed since the draft was prepared: {some(altered)}."
        raise Refused("protected-changed", message, "Restore them, or prepare the draft again.")
    return terms.but(protected=protection.freeze(checks, present, {}))
