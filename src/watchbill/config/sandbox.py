"""The `[sandbox]` table, which an automation's file and `config.toml` have in common."""

from typing import Annotated, Any, Final, Literal

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag

from watchbill.base.records import Form

OFF: Final = "off"
OPEN: Final = "open"
ANY_HOST: Final = "*"
"""In a list, what "open" is by itself: every host but this machine."""


def _check_entry(text: str) -> str:
    if not text.strip() or "\0" in text:
        raise ValueError("This entry is empty, or holds a NUL character. Remove it.")
    return text.strip()


def _only(word: str, otherwise: str) -> BeforeValidator:
    def check(value: Any) -> str:
        if str(value).strip().lower() != word:
            raise ValueError(f'Write "{word}", or {otherwise}.')
        return word

    return BeforeValidator(check)


def _shape(value: Any) -> str:
    return "<word>" if isinstance(value, str | bool) else "<more>"


Entries = Annotated[
    tuple[Annotated[str, Field(max_length=4096), AfterValidator(_check_entry)], ...],
    Field(max_length=200),
]
Network = Annotated[
    Annotated[Literal["open"], _only(OPEN, 'a list such as ["example.com"]'), Tag("<word>")]
    | Annotated[Entries, Tag("<more>")],
    Discriminator(_shape),
]


class Allowed(Form):
    """What the owner gives a job beyond its workspace."""

    network: Network = ()
    """Hosts that it may reach, as in `fetch_hosts`, or `"open"`."""
    read: Entries = ()
    """More paths that it may read."""
    write: Entries = ()
    """More paths that it may change."""

    @property
    def hosts(self) -> tuple[str, ...]:
        return (ANY_HOST,) if self.network == OPEN else self.network


SandboxChoice = Annotated[
    Annotated[Literal["off"], _only(OFF, "a table with network, read or write"), Tag("<word>")]
    | Annotated[Allowed, Tag("<more>")],
    Discriminator(_shape),
]
