"""Proposals, the inbox, deliveries, the halt, health and the audit."""

from fastapi import APIRouter
from pydantic import AwareDatetime, Field

from watchbill.app import decisions, health, proposal_views
from watchbill.app.health import Health
from watchbill.app.proposal_views import ProposalView
from watchbill.automations.operations import halting
from watchbill.base.records import Record
from watchbill.delivery import checks, inbox, review
from watchbill.delivery.checks import ChannelTest
from watchbill.delivery.inbox import InboxMessage
from watchbill.delivery.review import Delivery
from watchbill.policy import audit, halt
from watchbill.policy.audit import AuditEntry
from watchbill.policy.halt import Halt
from watchbill.web.api.bodies import Body
from watchbill.web.paging import PAGE_SIZE, Cursor, Limit, Number, Page, Paging, page_of
from watchbill.web.parts import Parts, Read

router = APIRouter()


class Approval(Body):
    digest: str
    """That of the proposal which you read."""
    unverified: bool = False
    """Land a run's work though its check does not pass."""
    leave_out: tuple[int, ...] = ()
    """The numbers of held calls that are not to be made."""


class Because(Body):
    reason: str = Field("", max_length=halting.MAX_REASON_LENGTH)


class Until(Body):
    until: AwareDatetime


class Marked(Record):
    marked: int


class Stop(Record):
    halt: Halt | None


@router.get("/proposals")
def list_proposals(read: Read, paging: Paging) -> Page[ProposalView]:
    """The pending ones, oldest first."""
    return paging.of(proposal_views.pending(read.tx), lambda proposal: proposal.id)


@router.get("/proposals/{id}")
def show_proposal(read: Read, id: str) -> ProposalView:
    return proposal_views.find(read.tx, id)


@router.post("/proposals/{id}/approve")
def approve_proposal(parts: Parts, id: str, body: Approval) -> ProposalView:
    """Look at `state`: a proposal that no longer fits ends `conflicted`."""
    return decisions.approve(
        parts,
        id,
        body.digest,
        unverified=body.unverified,
        leave_out=body.leave_out,
        past_failure=False,
    )


@router.post("/proposals/{id}/reject")
def reject_proposal(parts: Parts, id: str, body: Because | None = None) -> ProposalView:
    return decisions.reject(parts, id, (body and body.reason) or None)


@router.get("/inbox")
def list_messages(
    read: Read, unread: bool = False, limit: Limit = PAGE_SIZE, after: Cursor = None
) -> Page[InboxMessage]:
    found = inbox.messages(read.tx, limit + 1, after=after, unread_only=unread)
    return page_of(found, limit, lambda message: message.id)


@router.post("/inbox/read")
def mark_messages_read(parts: Parts, body: Until) -> Marked:
    return Marked(marked=inbox.mark_read_until(parts.instance, body.until))


@router.post("/inbox/{id}/read")
def mark_message_read(parts: Parts, id: str) -> InboxMessage:
    with parts.instance.ledger.write() as tx:
        return inbox.read(tx, id)


@router.get("/deliveries")
def list_deliveries(
    read: Read, withheld: bool = False, limit: Limit = PAGE_SIZE, after: Cursor = None
) -> Page[Delivery]:
    """Those that have not arrived, newest first. `withheld` gives those that were stopped."""
    found = (review.withheld if withheld else review.unsettled)(read.tx, limit + 1, after=after)
    return page_of(found, limit, lambda delivery: delivery.id)


@router.post("/deliveries/{id}/retry")
def retry_delivery(parts: Parts, id: str) -> Delivery:
    config = parts.instance.config.load()
    with parts.instance.ledger.write() as tx:
        return review.retry(tx, config, id)


@router.post("/deliveries/{id}/cancel")
def cancel_delivery(parts: Parts, id: str) -> Delivery:
    config = parts.instance.config.load()
    with parts.instance.ledger.write() as tx:
        return review.cancel(tx, config, id)


@router.post("/channels/{name}/retry")
def send_to_new_address(parts: Parts, name: str) -> list[Delivery]:
    """Have all that waits for it, and all that is to come, go to the address that it has now."""
    config = parts.instance.config.load()
    with parts.instance.ledger.write() as tx:
        return review.send_on(tx, config, name)


@router.post("/channels/{name}/test")
def test_channel(parts: Parts, name: str) -> ChannelTest:
    """Send one test message now. Look at `accepted`."""
    return checks.try_channel(parts.instance, name)


@router.get("/halt")
def show_halt(read: Read) -> Stop:
    return Stop(halt=halt.current(read.tx))


@router.post("/halt")
def engage_halt(parts: Parts, body: Because | None = None) -> Stop:
    return Stop(halt=halting.halt(parts.engine, body.reason if body else ""))


@router.post("/unhalt")
def lift_halt(parts: Parts) -> Stop:
    halting.unhalt(parts.engine)
    return Stop(halt=None)


@router.get("/health")
def show_health(read: Read) -> Health:
    return health.report(read.tx)


@router.get("/audit")
def list_audit(read: Read, limit: Limit = PAGE_SIZE, after: Number = None) -> Page[AuditEntry]:
    return page_of(audit.entries(read.tx, limit + 1, after=after), limit, lambda entry: entry.seq)
