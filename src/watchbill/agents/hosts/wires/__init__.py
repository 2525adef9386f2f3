"""The three protocols in which hosts speak to models, as far as the relay must understand them.

A reader fails closed: a part of a reply that it does not know counts as a call to a tool of that
name, which no allowlist holds.
"""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from watchbill.agents.turn_state import Ending

Json = dict[str, Any]


@dataclass
class Call:
    id: str = ""
    name: str = ""
    arguments: str = ""
    extra_content: Json | None = None
    """Gemini's signature of the thoughts behind it, without which the next request is refused."""


@dataclass
class Used:
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cache_write_1h_tokens: int = 0
    billed: float | None = None
    """In US dollars, where the server says."""


@dataclass
class Answer:
    """One reply of a model. It is broken off until its stream says otherwise."""

    text: str = ""
    calls: list[Call] = field(default_factory=list)
    used: Used = field(default_factory=Used)
    ending: Ending = Ending.BROKEN_OFF
    error: Json | None = None
    """What the provider sent in place of the rest of the stream."""
    events: Sequence[Json] = ()
    reasoning_details: list[Json] = field(default_factory=list)
    """OpenRouter's form of the model's reasoning, which has to be sent back."""


@dataclass(frozen=True)
class Result:
    """A tool's result, where it lies in a request."""

    call_id: str
    holder: Json
    key: str

    @property
    def text(self) -> str:
        content = self.holder.get(self.key) or ""
        if isinstance(content, str):
            return content
        return "\n".join(part.get("text", f"[{part.get('type')}]") for part in content)

    def append(self, text: str) -> None:
        content = self.holder.get(self.key) or ""
        part = {"type": "input_text" if self.key == "output" else "text", "text": text}
        self.holder[self.key] = content + text if isinstance(content, str) else [*content, part]


class Wire(Protocol):
    """What each module of this package provides. Requests are changed in place."""

    PATH: str

    def key_headers(self, key: str) -> dict[str, str]: ...

    def restrict(self, request: Json, allowed: Container[str]) -> set[str]:
        """Remove the tools that are not allowed, and return the names of the rest."""

    def instruct(self, request: Json, instructions: str) -> None:
        """Add to the host's own system prompt."""

    def limit(self, request: Json, output_tokens: int) -> None: ...

    def restore(self, request: Json, answers: Sequence[Answer]) -> None:
        """Put back what the provider needs to see again of its answers, and a host drops."""

    def results(self, request: Json) -> list[Result]: ...

    def read(self, events: Sequence[Json]) -> Answer: ...

    def rename(self, events: Sequence[Json], names: Mapping[str, str]) -> None:
        """Give the calls of some tools other names, in events that have been read."""

    def write(self, events: Sequence[Json]) -> str:
        """The events as a stream again, so that the host sees only what `read` saw."""
