"""Holding JSON to a schema. Validation reports every error, and never coerces, fills or strips."""

import json
from typing import Any

from jsonschema import Draft202012Validator

Json = Any

_LONGEST_MESSAGE = 200


class InvalidInput(Exception):
    """Input that a workflow refuses before any call."""

    def __init__(self, code: str, message: str, remedy: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.remedy = remedy


def violations(schema: Json, value: Json) -> list[str]:
    """One line for each way in which the value breaks the schema."""
    lines = []
    for error in Draft202012Validator(schema).iter_errors(value):
        place = ".".join(map(str, error.absolute_path))
        message = error.message
        if len(message) > _LONGEST_MESSAGE:  # It opens with the whole value, so keep both ends.
            message = f"{message[:80]} ... {message[-80:]}"
        lines.append(f"{place}: {message}" if place else message)
    if not lines and not _is_unicode(value):
        lines.append("some text is not valid Unicode")
    return lines


def require_valid(contract: Json, inputs: Json) -> None:
    if lines := violations(contract, inputs):
        raise InvalidInput("invalid-input", "\n".join(lines), "Mend these inputs.")


def _is_unicode(value: Json) -> bool:
    """JSON can spell half of a surrogate pair, which no file can then hold."""
    try:
        json.dumps(value, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        return False
    return True
