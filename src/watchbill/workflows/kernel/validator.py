"""A JSON Schema validator that no schema can keep busy for ever, since a model may write one.

Patterns run on RE2, whose time is linear in the text, and unique items are found by hashing. The
keywords that can visit one value again are counted, since they may double the work at each level.

jsonschema still uses Python's engine below a `$schema`, and where `unevaluatedProperties` meets
`patternProperties`; so does this, for a pattern that RE2 cannot run. The root's `$schema` is
dropped here. The compiler refuses the rest, and an agent's output has a time limit.
"""

import json
import re
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from functools import cache
from typing import Any

import re2  # type: ignore[import-untyped]
from jsonschema import Draft202012Validator, ValidationError
from jsonschema.validators import extend

Errors = Iterator[ValidationError]

_SPARE_VISITS = 10_000
"""A value may take this many, and one more for each of its characters."""

_STANDARD: Any = Draft202012Validator.VALIDATORS
_REVISITING = ("$ref", "$dynamicRef", "unevaluatedProperties", "unevaluatedItems")
_visits_left = ContextVar[int]("visits_left")

_ESCAPE = re.compile(r"\\(?:u([0-9A-Fa-f]{4})|.)")
_ESCAPE_OR_CLASS = re.compile(rf"{_ESCAPE.pattern}|\[(?:\\.|[^\]\\])*+\]?")
_SPACES = r"\s\v\p{Z}\x{feff}"


class _TooManyVisits(Exception):
    pass


def find_errors(
    schema: Any, value: Any, draft: Any = Draft202012Validator
) -> list[ValidationError]:
    """Every way in which the value breaks the schema."""
    text = json.dumps(value, ensure_ascii=False)
    try:
        text.encode()
    except UnicodeEncodeError:  # JSON can spell half of a surrogate pair, which no file can hold.
        return [ValidationError("some text is not valid Unicode")]
    if isinstance(schema, dict):
        schema = {keyword: each for keyword, each in schema.items() if keyword != "$schema"}
    _visits_left.set(_SPARE_VISITS + len(text))
    try:
        return list(_bounded(draft)(schema).iter_errors(value))
    except _TooManyVisits:
        return [ValidationError("the contract's checks multiply on this value; simplify either")]


def compile_pattern(pattern: str) -> Any:
    """Raises ValueError for a wrong pattern, and for lookaround and backreferences."""
    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    try:
        return re2.compile(_ESCAPE_OR_CLASS.sub(_respell, pattern), options)
    except re2.error as error:
        raise ValueError(error.args[0].decode(errors="replace")) from None


def _respell(found: re.Match[str], *, in_class: bool = False) -> str:
    """JSON Schema's `\\u4e00` as RE2 spells it, and its `\\s`, which is every kind of space."""
    if found[1]:
        return rf"\x{{{found[1]}}}"
    if found[0].startswith("["):
        return _ESCAPE.sub(lambda inner: _respell(inner, in_class=True), found[0])
    spellings = {r"\s": _SPACES} if in_class else {r"\s": f"[{_SPACES}]", r"\S": f"[^{_SPACES}]"}
    return spellings.get(found[0], found[0])


def _compile_any(pattern: str) -> Any:
    try:
        return compile_pattern(pattern)
    except ValueError:
        return re.compile(pattern)


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Errors:
    if isinstance(value, str) and not _compile_any(pattern).search(value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _matching_keys(pattern: str, value: Any) -> list[str]:
    return list(filter(_compile_any(pattern).search, value)) if isinstance(value, dict) else []


def _pattern_properties(validator: Any, patterns: Any, value: Any, schema: Any) -> Errors:
    for pattern, inner in patterns.items():
        properties = dict.fromkeys(_matching_keys(pattern, value), inner)
        yield from _STANDARD["properties"](validator, properties, value, schema)


def _additional_properties(validator: Any, inner: Any, value: Any, schema: Any) -> Errors:
    known = set(schema.get("properties", ()))
    for pattern in schema.get("patternProperties", ()):
        known.update(_matching_keys(pattern, value))
    yield from _STANDARD["additionalProperties"](validator, inner, value, {"properties": known})


def _unique_items(validator: Any, wanted: bool, value: Any, schema: Any) -> Errors:
    if wanted and isinstance(value, list) and len(set(map(_hashable, value))) < len(value):
        yield ValidationError(f"{value!r} has non-unique elements")


def _hashable(value: Any) -> Hashable:
    """Equal for equal JSON, in which 1 is 1.0 and is not true."""
    if isinstance(value, dict):
        return frozenset((key, _hashable(each)) for key, each in value.items())
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    return type(value) is bool, value


def _counted(standard: Callable[..., Any]) -> Callable[..., Any]:
    def check(*arguments: Any) -> Any:
        if _visits_left.get() == 0:
            raise _TooManyVisits
        _visits_left.set(_visits_left.get() - 1)
        return standard(*arguments)

    return check


@cache
def _bounded(draft: Any) -> Any:
    keywords = {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
        "uniqueItems": _unique_items,
        **{name: _counted(each) for name, each in draft.VALIDATORS.items() if name in _REVISITING},
    }
    return extend(draft, keywords)  # type: ignore[no-untyped-call]
