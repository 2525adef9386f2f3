"""Holding JSON to a schema. Validation reports every error, and never coerces, fills or strips."""

from collections.abc import Sized
from typing import Any, cast

from jsonschema import ValidationError

from .validator import find_errors

Json = Any

_LONGEST_MESSAGE = 200
_UNITS = {"maxLength": "characters", "maxItems": "items"}


class InvalidInput(Exception):
    """Input that a workflow refuses before any call."""

    ending = "invalid-input"

    def __init__(self, code: str, message: str, remedy: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.remedy = remedy


def violations(schema: Json, value: Json) -> list[str]:
    """One line for each way in which the value breaks the schema."""
    lines = []
    for error in find_errors(schema, value):
        place = ".".join(map(str, error.absolute_path))
        message = short_message(error)
        lines.append(f"{place}: {message}" if place else message)
    return lines


def short_message(error: ValidationError) -> str:
    """A message opens with the whole value, so a long one keeps both its ends."""
    if unit := _UNITS.get(str(error.validator)):
        size = len(cast(Sized, error.instance))
        return f"It has {size:,} {unit}; the limit is {error.validator_value:,}"
    message = error.message
    return message if len(message) <= _LONGEST_MESSAGE else f"{message[:80]} ... {message[-80:]}"


def admit(inputs: Json, contract: Json, defaults: Json) -> Json:
    """The inputs with their defaults filled in, provided that they then fit the contract."""
    filled = {**defaults, **inputs}
    if lines := violations(contract, filled):
        raise InvalidInput("invalid-input", ".\n".join(lines) + ".", "Fix these inputs.")
    return filled


def peek(value: Json, *path: str | int) -> Json:
    """What is at a path that may lead nowhere, or else null."""
    for step in path:
        if value is None or step not in (range(len(value)) if isinstance(step, int) else value):
            return None
        value = value[step]
    return value
