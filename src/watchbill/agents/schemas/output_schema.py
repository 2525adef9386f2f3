"""Holding a reply to a JSON Schema. References stay inside the schema, so nothing is fetched."""

import json
import math
import re
import signal
import sys
import tempfile
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import JsonValue

from watchbill.base.errors import BadInput
from watchbill.base.failures import Failed, FailureClass, Phase

if TYPE_CHECKING:
    from referencing import Resource
    from referencing._core import Resolver

MAX_SCHEMA_BYTES = 64 * 1024
MAX_DEPTH = 64
MAX_CHECK_SECONDS = 10.0
"""Of processor time, so that a busy machine fails no reply."""

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def check_output_schema(schema: Mapping[str, Any]) -> None:
    try:
        _check_value(schema)
        text = json.dumps(schema, ensure_ascii=False)
    except (TypeError, ValueError) as error:
        raise _invalid(f"is not usable JSON: {error}") from None
    if len(text.encode()) > MAX_SCHEMA_BYTES:
        raise _invalid(f"is larger than the limit of {MAX_SCHEMA_BYTES:,} bytes")
    _check_keywords(text)


@lru_cache(maxsize=64)  # A workflow brings one schema to hundreds of turns.
def _check_keywords(text: str) -> None:
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.validators import validator_for
    from referencing import Registry, Resource
    from referencing.jsonschema import DRAFT202012

    schema = json.loads(text)
    if not isinstance(schema.get("$schema", ""), str):
        raise _invalid("has a $schema that is not text")
    try:
        validator_for(schema, Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        raise _invalid(f"is wrong at {error.json_path}: {error.message[:200]}") from None
    root = Resource.from_contents(schema, default_specification=DRAFT202012)
    _check_references(root, Registry().resolver_with_root(root))


async def parse_output(text: str, schema: Mapping[str, Any], run_id: str) -> JsonValue:
    """The value in a model's reply, or `Failed`. A code fence around the whole is forgiven."""
    fenced = _FENCED.fullmatch(text.strip())
    try:
        value = parse_json(fenced[1] if fenced else text)
    except ValueError as error:
        problem: str | None = f"it is not JSON ({error})"
    else:
        problem = await _mismatch(value, schema, run_id)
    if problem is not None:
        message = f"The reply does not fit the output schema: {problem}."
        remedy = "Describe the wanted form in the prompt, simplify it, or use a stronger model."
        raise Failed(FailureClass.EXECUTION, Phase.OUTPUT, "invalid-output", message, remedy)
    return value


def parse_json(text: str) -> JsonValue:
    """A value that can be stored and sent on, or ValueError."""
    try:
        value: JsonValue = json.loads(text)
    except RecursionError:
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep") from None
    _check_value(value)
    return value


async def _mismatch(value: JsonValue, schema: Mapping[str, Any], run_id: str) -> str | None:
    from watchbill.agents.schemas import schema_check

    if not schema_check.may_be_slow(schema):
        return schema_check.mismatch(value, schema)

    from watchbill.base.processes import run_program

    argv = [sys.executable, "-P", "-m", schema_check.__name__, str(MAX_CHECK_SECONDS)]
    with tempfile.TemporaryFile() as question:
        question.write(json.dumps([value, schema]).encode())
        question.seek(0)
        done = await run_program(
            argv, cwd=Path("/"), run_id=run_id, env={}, max_bytes=10_000, stdin=question
        )
    if done.exit_code == 128 + signal.SIGPROF:
        return f"checking it took over {MAX_CHECK_SECONDS:g} s; simplify its patterns or references"
    if done.exit_code != 0:
        raise RuntimeError(f"The check of the schema exited {done.exit_code}. {done.stderr[-500:]}")
    problem: str | None = json.loads(done.stdout)
    return problem


def _check_value(value: object, depth: int = 0) -> None:
    if depth > MAX_DEPTH:
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("a number is not finite")
    if isinstance(value, str) and _LONE_SURROGATE.search(value):
        raise ValueError("a string holds half of a surrogate pair")
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        for item in value:
            _check_value(item, depth + 1)


def _check_references(resource: "Resource[Any]", resolver: "Resolver[Any]") -> None:
    from referencing.exceptions import Unresolvable

    keywords = resource.contents if isinstance(resource.contents, dict) else {}
    for keyword in keywords.keys() & {"$ref", "$dynamicRef"}:
        reference = str(keywords[keyword])
        try:
            target = resolver.lookup(reference).contents if reference.startswith("#") else None
        except (Unresolvable, ValueError, TypeError):
            target = None
        if not isinstance(target, dict | bool):
            raise _invalid(f"refers to {reference[:100]!r}, which is not a schema inside it")
    for part in resource.subresources():
        _check_references(part, resolver.in_subresource(part))


def _invalid(problem: str) -> BadInput:
    remedy = 'Give a self-contained JSON Schema, such as { type = "object", required = ["a"] }.'
    return BadInput("invalid-output-schema", f"The output schema {problem}.", remedy)
