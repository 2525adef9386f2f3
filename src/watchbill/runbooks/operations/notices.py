"""Telling the owner. A notice is queued in the transaction of the event that it tells of."""

import os
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum

from watchbill.base.credentials import scrub
from watchbill.base.errors import WatchbillError
from watchbill.base.unattended import RUN_MARKER
from watchbill.config import Config
from watchbill.config.delivery import INBOX
from watchbill.config.policy import SubjectKind
from watchbill.delivery import outbox
from watchbill.delivery.courier import Courier
from watchbill.delivery.messages import Message, MessageKind
from watchbill.delivery.routes import route_to
from watchbill.instance import Instance
from watchbill.ledger import Tx
from watchbill.policy import owners
from watchbill.policy.rules import Subject
from watchbill.runbooks.model.runbook import Runbook, RunbookDetails

HANDED_OVER = "handed-over"


class Event(StrEnum):
    VERIFIED = "milestone verified"
    AWAITING_INSTRUCTION = "awaiting instruction"
    BLOCKED = "blocked"
    COMPLETED = "completed"
    WORKTREE_CLOSED = "worktree closed"


@dataclass(frozen=True)
class Notice:
    id: str
    goes_outside: bool
    handed_over: str | None
    """What the agent is asked to send, when no channel of Watchbill's does."""


def post(
    tx: Tx, config: Config, details: RunbookDetails, saved: Runbook, event: Event, text: str
) -> Notice | None:
    if not details.contract.notification_enabled:
        return None
    channel, tools = config.runbooks.deliver_to, config.runbooks.notification_tools
    # A pause ends a driven agent before it could send anything.
    by_agent = channel == INBOX and bool(tools) and not details.is_driven
    message = Message(
        kind=MessageKind.NOTICE,
        about=f"{saved.key}#{saved.generation}",
        sender=Subject(SubjectKind.SYSTEM, "runbooks", saved.workspace),
        route=route_to(channel, config, owners.current(tx), saved.workspace, "default"),
        title=f"Runbook {saved.run_id}: {event}",
        text=scrub(text),
        suppress=HANDED_OVER if by_agent else None,
    )
    outbox.post(tx, config, [message])
    request = f"Send the owner this with {' or '.join(tools)}:\n{message.title}\n{message.text}"
    return Notice(message.about, channel != INBOX, request if by_agent else None)


def send(instance: Instance, notice: Notice) -> None:
    """Try once now, since no daemon may be running. What fails waits in the outbox.

    A process inside a run lacks the channel's secrets, and leaves that to the one that started it.
    """
    if notice.goes_outside and RUN_MARKER not in os.environ:
        with suppress(WatchbillError):
            Courier(instance).flush([notice.id])
