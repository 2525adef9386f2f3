"""Checking a contract, which is full JSON Schema with local references, and finding its shape."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from difflib import get_close_matches
from functools import reduce
from urllib.parse import unquote

from jsonschema import Draft202012Validator

from watchbill.workflows.kernel.contracts import Json, short_message
from watchbill.workflows.kernel.validator import compile_pattern
from watchbill.workflows.language import shapes
from watchbill.workflows.language.diagnostics import Code, Findings, Path
from watchbill.workflows.language.shapes import ANY, NOTHING, Shape

DIALECT = "https://json-schema.org/draft/2020-12/schema"
MAX_EXPANDED_PARTS = 5_000
MAX_EXPANDED_DEPTH = 64
MAX_PATTERNS = 100

Fault = tuple[Code, Path, str, str]
"""With its message and its remedy."""

_REFERENCES = ("$ref", "$dynamicRef")
_DEFINITIONS = {"$defs", "definitions"}
_NAMED = {"properties", "patternProperties", "dependentSchemas", *_DEFINITIONS}
_LISTED = {"allOf", "anyOf", "oneOf", "prefixItems"}
_SINGLE = {
    *("not", "if", "then", "else", "items", "contains", "unevaluatedItems", "contentSchema"),
    *("additionalProperties", "propertyNames", "unevaluatedProperties"),
}
_IN_PLACE = {"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas"}
"""The keywords that apply a schema to the same value, and not to a part of it."""

KEYWORDS = {
    *_NAMED,
    *_LISTED,
    *_SINGLE,
    *Draft202012Validator.VALIDATORS,
    *("$schema", "$id", "$anchor", "$dynamicAnchor", "$comment", "minContains", "maxContains"),
    *("title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly"),
    *("contentEncoding", "contentMediaType"),
}
_OLDER_KEYWORDS = {
    "nullable": 'Remove it, and add "null" to the type, as in ["string", "null"].',
    "additionalItems": "Write items, with prefixItems for the first ones.",
    "dependencies": "Write dependentRequired or dependentSchemas.",
}

_META = Draft202012Validator(Draft202012Validator.META_SCHEMA)


class _Runaway(Exception):
    """Following a schema's references would never end, or would take too long."""


def check_contract(schema: Json, path: Path, findings: Findings) -> Shape | None:
    """The shape of all that the contract admits, or None if the contract is faulty."""
    if not is_json_schema(schema, path, findings):
        return None
    contract = _Contract(schema)
    if faults := list(contract.faults()):
        for code, place, message, remedy in faults:
            findings.add(code, (*path, *place), message, remedy)
        return None
    try:
        contract.expand(schema, (), (), 0)
    except _Runaway as error:
        findings.add(Code.INVALID_SCHEMA, path, str(error), "Simplify its references.")
        return None
    return contract.shape(schema, ())


def is_json_schema(schema: Json, path: Path, findings: Findings) -> bool:
    sound = True
    for error in _META.iter_errors(schema):
        sound = False
        place = (*path, *error.absolute_path)
        remedy = "Write it as JSON Schema 2020-12 has it."
        findings.add(Code.INVALID_SCHEMA, place, f"{short_message(error)}.", remedy)
    return sound


def unknown_keyword(keyword: str, place: Path, usable: Iterable[str]) -> Fault:
    """JSON Schema would ignore it, and so check less than its author meant."""
    by_lower_case = {each.lower(): each for each in usable}
    remedy = _OLDER_KEYWORDS.get(keyword, "Remove it. If it is a field, put it under properties.")
    if keyword not in _OLDER_KEYWORDS:
        for close in get_close_matches(keyword[:100].lower(), by_lower_case, n=1, cutoff=0.75):
            remedy = f"Did you mean {by_lower_case[close]!r}?"
    message = f"{keyword[:100]!r} is no keyword of JSON Schema, so it would check nothing."
    return Code.UNSUPPORTED_KEYWORD, (*place, keyword), message, remedy


def shape_of(schema: Json) -> Shape:
    """The shape of a schema that is known to be sound."""
    return _Contract(schema).shape(schema, ())


class _Contract:
    def __init__(self, root: Json) -> None:
        self._parts = dict(walk(root, ()))
        self._targets = {_pointer(place): part for place, part in self._parts.items()}
        for part in self._parts.values():
            for keyword in ("$anchor", "$dynamicAnchor"):
                if isinstance(part, dict) and keyword in part:
                    self._targets[f"#{part[keyword]}"] = part
        self._expanded = 0
        self._patterns: set[str] = set()

    def faults(self) -> Iterator[Fault]:
        for place, part in self._parts.items():
            keywords = part if isinstance(part, dict) else {}
            for keyword in keywords:
                if keyword not in KEYWORDS and not keyword.startswith("x-"):
                    yield unknown_keyword(keyword, place, KEYWORDS)
            if "$schema" in keywords and (place or keywords["$schema"].rstrip("#") != DIALECT):
                message = "All of a contract is read as JSON Schema 2020-12."
                yield Code.INVALID_SCHEMA, (*place, "$schema"), message, "Remove $schema."
            if place and "$id" in keywords:
                message = "An inner $id makes references leave the contract."
                yield Code.NON_LOCAL_REFERENCE, (*place, "$id"), message, "Remove it."
            for keyword in _REFERENCES:
                if keyword in keywords and unquote(keywords[keyword]) not in self._targets:
                    message = f"{keywords[keyword][:100]!r} is not a schema inside this contract."
                    remedy = 'Put the schema under $defs, and refer to "#/$defs/NAME".'
                    yield Code.NON_LOCAL_REFERENCE, (*place, keyword), message, remedy
            yield from self._pattern_faults(place, keywords)

    def _pattern_faults(self, place: Path, keywords: Json) -> Iterator[Fault]:
        patterns: dict[Path, str] = {
            ("patternProperties", each): each for each in keywords.get("patternProperties", ())
        }
        if patterns and self._uses("unevaluatedProperties"):
            message = "One contract cannot have both patternProperties and unevaluatedProperties."
            remedy = "Use additionalProperties in place of unevaluatedProperties."
            yield Code.INVALID_SCHEMA, (*place, "patternProperties"), message, remedy
        if "pattern" in keywords:
            patterns[("pattern",)] = keywords["pattern"]
        for step, pattern in patterns.items():
            self._patterns.add(pattern)
            if len(self._patterns) > MAX_PATTERNS:
                message = f"The contract has over {MAX_PATTERNS} different patterns."
                yield Code.INVALID_SCHEMA, (*place, *step), message, "Use fewer."
                continue
            try:
                compile_pattern(pattern)
            except ValueError as error:
                message = f"The pattern cannot be used: {str(error)[:100]}."
                remedy = 'Write it for RE2: no lookaround or backreference. "not" can exclude.'
                yield Code.INVALID_SCHEMA, (*place, *step), message, remedy

    def _uses(self, keyword: str) -> bool:
        return any(isinstance(part, dict) and keyword in part for part in self._parts.values())

    def expand(
        self, part: Json, entered: tuple[str, ...], in_place: tuple[str, ...], depth: int
    ) -> None:
        """Follow every reference once round, as a validator might have to."""
        self._expanded += 1
        if self._expanded > MAX_EXPANDED_PARTS or depth > MAX_EXPANDED_DEPTH:
            raise _Runaway(
                f"With its references written out, it has over {MAX_EXPANDED_PARTS:,} parts or "
                f"{MAX_EXPANDED_DEPTH} levels."
            )
        for target in _references(part):
            if target in in_place:
                raise _Runaway(f"{target[:100]!r} refers to itself without end.")
            if target not in entered:
                inner = self._targets[target]
                self.expand(inner, (*entered, target), (*in_place, target), depth + 1)
        for (keyword, *_), inner in _children(part):
            if keyword not in _DEFINITIONS:
                self.expand(inner, entered, in_place if keyword in _IN_PLACE else (), depth + 1)

    def shape(self, part: Json, entered: tuple[str, ...]) -> Shape:
        if isinstance(part, bool):
            return ANY if part else NOTHING
        known = [self._own_shape(part, entered)]
        known += [self.shape(each, entered) for each in part.get("allOf", ())]
        for target in _references(part):
            if target not in entered:
                known.append(self.shape(self._targets[target], (*entered, target)))
        choices = [
            [self.shape(each, entered) for each in part[keyword]]
            for keyword in ("anyOf", "oneOf")
            if keyword in part
        ]
        if "enum" in part:
            choices.append([shapes.of_value(each) for each in part["enum"]])
        if "const" in part:
            known.append(shapes.of_value(part["const"]))
        known += [reduce(shapes.either, options, NOTHING) for options in choices]
        return reduce(shapes.both, known)

    def _own_shape(self, part: Json, entered: tuple[str, ...]) -> Shape:
        kinds = part.get("type", ANY.kinds)
        properties = dict.fromkeys(part.get("required", ()), True) | part.get("properties", {})
        uniform = "items" in part and "prefixItems" not in part
        return replace(
            shapes.of_kinds(*[kinds] if isinstance(kinds, str) else kinds),
            fields={name: self.shape(each, entered) for name, each in properties.items()},
            required=frozenset(part.get("required", ())),
            closed=part.get("additionalProperties") is False and "patternProperties" not in part,
            items=self.shape(part["items"], entered) if uniform else None,
            min_items=part.get("minItems", 0),
            max_items=part.get("maxItems"),
        )


def _references(part: Json) -> list[str]:
    keywords = part if isinstance(part, dict) else {}
    return [unquote(keywords[keyword]) for keyword in _REFERENCES if keyword in keywords]


def _children(part: Json) -> Iterator[tuple[Path, Json]]:
    for keyword, value in part.items() if isinstance(part, dict) else ():
        if keyword in _SINGLE:
            yield (keyword,), value
        elif keyword in _LISTED:
            yield from (((keyword, index), each) for index, each in enumerate(value))
        elif keyword in _NAMED:
            yield from (((keyword, name), each) for name, each in value.items())


def walk(part: Json, place: Path) -> Iterator[tuple[Path, Json]]:
    yield place, part
    for step, inner in _children(part):
        yield from walk(inner, (*place, *step))


def _pointer(place: Path) -> str:
    return "#" + "".join(f"/{str(step).replace('~', '~0').replace('/', '~1')}" for step in place)
