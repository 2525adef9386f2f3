"""What a feature hands over to be delivered."""

from dataclasses import dataclass
from enum import StrEnum

from watchbill.delivery.routes import Route
from watchbill.digests import derive_id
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
        pointer = f" For all of it, run: watchbill result {self.about}"
        ending = f"\n\n[Cut at 64 KiB.{pointer if self.kind is MessageKind.RESULT else ''}]"
        return encoded[:MAX_TEXT_BYTES].decode(errors="ignore") + ending
