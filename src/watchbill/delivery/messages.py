"""What a feature hands over to be delivered."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from watchbill.base.digests import derive_id
from watchbill.delivery.routes import Route
from watchbill.policy.rules import Subject

MAX_TEXT_BYTES = 64 * 1024


class MessageKind(StrEnum):
    RESULT = "result"
    INCIDENT = "incident"
    PROPOSAL = "proposal"
    NOTICE = "notice"


@dataclass(frozen=True)
class Message:
    kind: MessageKind
    about: str
    """What it concerns, such as a run's id. With `kind`, this names one message in the inbox."""
    sender: Subject
    route: Route
    title: str
    text: str
    revision: int = 1
    """A higher revision replaces the message in the inbox, and is sent again to other channels."""
    suppress: str | None = None
    """A reason to record the message without sending it."""

    @property
    def inbox_id(self) -> str:
        return derive_id(self.kind, self.about)

    @property
    def delivery_id(self) -> str:
        return derive_id(self.kind, self.about, str(self.revision), self.route.channel)

    @property
    def bounded_text(self) -> str:
        encoded = self.text.encode(errors="replace")
        if len(encoded) <= MAX_TEXT_BYTES:
            return self.text
        kept = encoded[:MAX_TEXT_BYTES].decode(errors="ignore")
        return kept + cut_note("at 64 KiB", self.kind, self.about)


@dataclass(frozen=True)
class Letter:
    """A message as a channel gets it. Every attempt at one delivery has the same letter."""

    id: str
    kind: MessageKind
    about: str
    sender: Subject
    title: str
    text: str
    revision: int
    posted_at: datetime
    link: str | None = None
    """Its page in the console, when that has a public address."""


def cut_note(where: str, kind: MessageKind, about: str) -> str:
    """The ending of a text that was cut short, which says where the rest is."""
    pointer = f" For all of it, run: watchbill result {about}" if kind is MessageKind.RESULT else ""
    return f"\n\n[Cut {where}.{pointer}]"
