"""The `[sandbox]` table, which an automation's file and `config.toml` have in common."""

from typing import Annotated, Any, Final, Literal

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag

from watchbill.base.records import Form

OFF: Final = "off"
AS_CONFIGURED: Final = "config"
OPEN: Final = "open"
ANY_HOST: Final = "*"
"""In a list, what "open" is by itself: every host but this machine."""


def _check_entry(text: str) -> str:
    if not text.strip() or "\0" in text:
        raise ValueError("This entry is empty, or holds a NUL character. Remove it.")
    return text.strip()


def _only(*words: str, otherwise: str) -> BeforeValidator:
    def check(value: Any) -> str:
        if (word := str(value).strip().lower()) not in words:
            raise ValueError(f'Write "{words[0]}", or {otherwise}.')
        return word

    return BeforeValidator(check)


def _shape(value: Any) -> str:
    return "<word>" if isinstance(value, str | bool) else "<more>"


Entries = Annotated[
    tuple[Annotated[str, Field(max_length=4096), AfterValidator(_check_entry)], ...],
    Field(max_length=200),
]
Network = Annotated[
    Annotated[
        Literal["open"], _only(OPEN, otherwise='a list such as ["example.com"]'), Tag("<word>")
    ]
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


_A_TABLE = "a table with network, read or write"
SandboxChoice = Annotated[
    Annotated[Literal["off"], _only(OFF, otherwise=_A_TABLE), Tag("<word>")]
    | Annotated[Allowed, Tag("<more>")],
    Discriminator(_shape),
]
WrittenSandbox = Annotated[
    Annotated[
        Literal["off", "config"], _only(OFF, AS_CONFIGURED, otherwise=_A_TABLE), Tag("<word>")
    ]
    | Annotated[Allowed, Tag("<more>")],
    Discriminator(_shape),
]
"""An automation's file may also leave the choice to `config.toml` at each run."""
