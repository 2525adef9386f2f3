"""The inbox."""

from typing import Annotated

from fastapi import APIRouter, Form, Response
from pydantic import AwareDatetime

from watchbill.delivery import inbox
from watchbill.web.cards import cards
from watchbill.web.paging import Cursor, page_of
from watchbill.web.parts import Parts, Read
from watchbill.web.rendering import Back, go_to, render

router = APIRouter()

MESSAGES_A_PAGE = 20


@router.get("/inbox")
def messages(read: Read, unread: bool = False, after: Cursor = None) -> Response:
    found = inbox.messages(read.tx, MESSAGES_A_PAGE + 1, after=after, unread_only=unread)
    page = page_of(found, MESSAGES_A_PAGE, lambda message: message.id)
    return render(read, "inbox", page=page, unread=unread, cards=cards(read.tx, page.items))


@router.post("/inbox/read")
def mark_all_read(
    parts: Parts, until: Annotated[AwareDatetime, Form()], back: Back = "/"
) -> Response:
    inbox.mark_read_until(parts.instance, until)
    return go_to(back, "read")


@router.post("/inbox/{id}/read")
def mark_read(parts: Parts, id: str, back: Back = "/") -> Response:
    with parts.instance.ledger.write() as tx:
        inbox.read(tx, id)
    return go_to(back, "read")
