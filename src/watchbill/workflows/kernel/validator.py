"""A JSON Schema validator that no schema can keep busy for ever, since a model may write one.

Patterns run on RE2, whose time is linear in the text. References are counted, because two that
lead back to one schema double the work at each level of a value.

jsonschema still uses Python's engine below a `$schema`, and where `unevaluatedProperties` meets
`patternProperties`. The root's `$schema` is dropped here, and the compiler refuses the rest.
"""

import json
import re
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import re2  # type: ignore[import-untyped]
from jsonschema import Draft202012Validator, ValidationError
from jsonschema.validators import extend

Errors = Iterator[ValidationError]

_SPARE_REFERENCES = 10_000
"""A value may take this many, and one more for each of its characters."""

_STANDARD: Any = Draft202012Validator.VALIDATORS
_ESCAPE = re.compile(r"\\(?:u([0-9A-Fa-f]{4})|.)")
_references_left = ContextVar[int]("references_left")


class _TooManyReferences(Exception):
    pass


def find_errors(schema: Any, value: Any) -> list[ValidationError]:
    """Every way in which the value breaks the schema."""
    text = json.dumps(value, ensure_ascii=False)
    try:
        text.encode()
    except UnicodeEncodeError:  # JSON can spell half of a surrogate pair, which no file can hold.
        return [ValidationError("some text is not valid Unicode")]
    if isinstance(schema, dict):
        schema = {keyword: each for keyword, each in schema.items() if keyword != "$schema"}
    _references_left.set(_SPARE_REFERENCES + len(text))
    try:
        return list(_Validator(schema).iter_errors(value))
    except _TooManyReferences:
        return [ValidationError("the contract's references multiply on a value nested this deep")]


def compile_pattern(pattern: str) -> Any:
    """Raises ValueError for a wrong pattern, and for lookaround and backreferences."""
    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    respelt = _ESCAPE.sub(lambda found: rf"\x{{{found[1]}}}" if found[1] else found[0], pattern)
    try:
        return re2.compile(respelt, options)
    except re2.error as error:
        raise ValueError(error.args[0].decode(errors="replace")) from None


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Errors:
    if isinstance(value, str) and not compile_pattern(pattern).search(value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _matching_keys(pattern: str, value: Any) -> list[str]:
    return list(filter(compile_pattern(pattern).search, value)) if isinstance(value, dict) else []


def _pattern_properties(validator: Any, patterns: Any, value: Any, schema: Any) -> Errors:
    for pattern, inner in patterns.items():
        properties = dict.fromkeys(_matching_keys(pattern, value), inner)
        yield from _STANDARD["properties"](validator, properties, value, schema)


def _additional_properties(validator: Any, inner: Any, value: Any, schema: Any) -> Errors:
    known = set(schema.get("properties", ()))
    for pattern in schema.get("patternProperties", ()):
        known.update(_matching_keys(pattern, value))
    yield from _STANDARD["additionalProperties"](validator, inner, value, {"properties": known})


def _reference(validator: Any, target: str, value: Any, schema: Any) -> Errors:
    if _references_left.get() == 0:
        raise _TooManyReferences
    _references_left.set(_references_left.get() - 1)
    yield from _STANDARD["$ref"](validator, target, value, schema)


_Validator = extend(  # type: ignore[no-untyped-call]
    Draft202012Validator,
    {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
        "$ref": _reference,
        "$dynamicRef": _reference,
    },
)
