"""What every tool is, wherever it comes from."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from pydantic import ValidationError

from watchbill.base.digests import derive_id
from watchbill.base.records import Record

PAGE_CHARACTERS = 30_000
"""About how much a tool returns at once."""

ArgumentsT = TypeVar("ArgumentsT", bound=Record)

_LONGEST_WIRE_NAME = 64


class ToolError(Exception):
    """An ordinary error. It goes back to the model as the call's result, and the turn goes on."""


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]
    changing: bool
    call: Callable[[dict[str, Any]], Awaitable[str]] | None
    """None for a host's own tool, which the host carries out."""
    restores_secrets: bool = False
    """Whether it can be trusted with a placeholder that stands for a secret."""

    @property
    def wire_name(self) -> str:
        """The name that the model sees. Providers allow fewer names than MCP does."""
        plain = re.sub(r"[^A-Za-z0-9_-]", "_", self.name)[:_LONGEST_WIRE_NAME]
        return plain if plain == self.name else f"{plain[:55]}_{derive_id(self.name)[:8]}"


def define(
    name: str,
    arguments: type[ArgumentsT],
    perform: Callable[[ArgumentsT], Awaitable[str]],
    *,
    changing: bool,
) -> Tool:
    """A tool that the model knows by the docstring and the fields of its record of arguments."""

    async def call(given: dict[str, Any]) -> str:
        try:
            checked = arguments.model_validate(given)
        except ValidationError as error:
            problems = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()]
            raise ToolError(f"Bad arguments. {'; '.join(problems)}.") from None
        return await perform(checked)

    parameters = dict(_schema_of(arguments))
    description = parameters.pop("description")
    return Tool(name, description, parameters, changing, call)


def placeholder_refusal(placeholder: str) -> str:
    return (
        f"{placeholder} stands for a secret that is hidden from you, and must not be written"
        " anywhere. Change only the text around it, or leave it out."
    )


def well_formed(text: str) -> str:
    """`text` without the lone surrogates that JSON and file names can bring and UTF-8 cannot."""
    return text.encode(errors="replace").decode()


@cache
def _schema_of(arguments: type[Record]) -> dict[str, Any]:
    return arguments.model_json_schema()
