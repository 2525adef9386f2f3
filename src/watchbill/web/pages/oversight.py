"""Health, undelivered messages, the audit and the halt."""

from fastapi import APIRouter, Response

from watchbill.app import health
from watchbill.automations.operations import halting
from watchbill.base.errors import Refused
from watchbill.base.phrases import words
from watchbill.delivery import checks, review
from watchbill.policy import audit
from watchbill.web.paging import PAGE_SIZE, Cursor, Number, page_of
from watchbill.web.parts import Parts, Read
from watchbill.web.rendering import Back, Typed, go_to, render

router = APIRouter()

WITHHELD_SHOWN = 5


@router.get("/health")
def check_up(read: Read) -> Response:
    found = read.checkups.take()
    return render(read, "health", report=health.report(read.tx).adding(found))


@router.get("/deliveries")
def deliveries(read: Read, withheld: bool = False, after: Cursor = None) -> Response:
    listed = review.withheld if withheld else review.unsettled
    page = page_of(listed(read.tx, PAGE_SIZE + 1, after=after), PAGE_SIZE, lambda each: each.id)
    lately = [] if withheld or after else review.withheld(read.tx, WITHHELD_SHOWN + 1)
    lately_page = page_of(lately, WITHHELD_SHOWN, lambda each: each.id)
    return render(read, "deliveries", page=page, withheld=withheld, lately=lately_page)


@router.post("/deliveries/{id}/retry")
def retry(parts: Parts, id: str, back: Back = "/") -> Response:
    config = parts.instance.config.load()
    with parts.instance.ledger.write() as tx:
        review.retry(tx, config, id)
    return go_to(back, "queued")


@router.post("/channels/{name}/retry")
def send_to_new_address(parts: Parts, name: str, back: Back = "/") -> Response:
    config = parts.instance.config.load()
    with parts.instance.ledger.write() as tx:
        review.send_on(tx, config, name)
    return go_to(back, "queued")


@router.post("/deliveries/{id}/cancel")
def give_up(parts: Parts, id: str, back: Back = "/") -> Response:
    config = parts.instance.config.load()
    with parts.instance.ledger.write() as tx:
        review.cancel(tx, config, id)
    return go_to(back, "given-up")


@router.post("/channels/{name}/test")
def try_channel(parts: Parts, name: str, back: Back = "/") -> Response:
    tried = checks.try_channel(parts.instance, name)
    if tried.error:
        message = f"The test message failed: {words(tried.error)}."
        raise Refused(tried.error, message, tried.remedy or "")
    return go_to(back, "tested")


@router.get("/audit")
def audit_trail(read: Read, after: Number = None) -> Response:
    found = audit.entries(read.tx, PAGE_SIZE + 1, after=after)
    return render(read, "audit", page=page_of(found, PAGE_SIZE, lambda each: each.seq))


@router.post("/halt")
def halt(parts: Parts, reason: Typed = "", back: Back = "/") -> Response:
    halting.halt(parts.engine, reason.strip())
    return go_to(back, "halted")


@router.post("/unhalt")
def unhalt(parts: Parts, back: Back = "/") -> Response:
    halting.unhalt(parts.engine)
    return go_to(back, "unhalted")
