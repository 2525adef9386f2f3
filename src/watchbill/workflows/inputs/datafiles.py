"""Specs and inputs as JSON or YAML files, and the limits of the JSON that a workflow takes."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any

from watchbill.base.errors import BadInput
from watchbill.base.userfiles import read_text, remedy_for_line
from watchbill.base.yamltext import parse_yaml
from watchbill.workflows.kernel.contracts import Json

MAX_YAML_BYTES = 1024 * 1024
LARGEST_INTEGER = 2**53 - 1

_FIX_JSON = "Fix that. JSON has no comments or last commas; a YAML file's name must end in .yaml."


class Excess(Enum):
    SIZE = auto()
    DEPTH = auto()


@dataclass(frozen=True)
class Fault:
    excess: Excess | None
    path: tuple[str | int, ...]
    message: str
    remedy: str


def find_fault(value: object, max_depth: int, max_values: int, max_bytes: int) -> Fault | None:
    """Why a value is not JSON that can be hashed and stored. It stops as soon as it knows."""
    pending: list[tuple[tuple[str | int, ...], object]] = [((), value)]
    values, size = 1, 0
    while pending:
        path, each = pending.pop()
        if problem := _why_not_json(each):
            return Fault(None, path, problem, "Write it as text, in quotes.")
        if len(path) > max_depth:
            message = f"It is nested more than {max_depth} deep."
            return Fault(Excess.DEPTH, path, message, "Flatten it.")
        values += len(each) if isinstance(each, dict | list) else 0
        size += sum(len(text.encode()) for text in _texts(each))
        if values > max_values or size > max_bytes:
            message = f"It has over {max_values:,} values or {max_bytes:,} bytes of text."
            return Fault(Excess.SIZE, (), message, "Make it smaller.")
        if isinstance(each, dict | list):
            parts = each.items() if isinstance(each, dict) else enumerate(each)
            pending += [((*path, key), part) for key, part in parts]
    return None


def _texts(value: object) -> Iterable[Any]:
    return value if isinstance(value, dict) else [value] if isinstance(value, str) else []


def _why_not_json(value: object) -> str | None:
    for text in _texts(value):
        if not isinstance(text, str):
            return f"The key {text!r:.40} is not text."
        if text.encode(errors="replace").decode() != text:
            return "Some text is not valid Unicode."
    if isinstance(value, int | float):
        whole = isinstance(value, int) or value.is_integer()
        if (whole and abs(value) > LARGEST_INTEGER) or not math.isfinite(value):
            return "A number is too large for JSON, or is not a number."
    elif not isinstance(value, str | list | dict | None):
        return f"JSON has no {type(value).__name__}."
    return None


def is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def read_data(path: Path, max_bytes: int) -> Json:
    """A file's one value: YAML if its name says so, and else JSON. A repeated key is refused."""
    as_yaml = is_yaml(path)
    text = read_text(path, min(max_bytes, MAX_YAML_BYTES) if as_yaml else max_bytes)
    if not text.strip():
        raise BadInput("empty-file", f"{path} is empty.", "Check that it is the right file.")
    if as_yaml:
        return parse_yaml(text, str(path))
    try:
        return json.loads(text, object_pairs_hook=_object)
    except RecursionError:
        raise BadInput("invalid-file", f"{path} is nested too deeply.", "Flatten it.") from None
    except json.JSONDecodeError as error:
        problem = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        message = f"{path}:{error.lineno} is not valid JSON: {problem}."
        remedy = remedy_for_line(text, error.lineno) or _FIX_JSON
        raise BadInput("invalid-file", message, remedy) from None
    except ValueError as error:
        raise BadInput("invalid-file", f"{path} is not valid JSON: {error}.", _FIX_JSON) from None


def _object(pairs: Iterable[tuple[Any, Json]]) -> Json:
    found = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {key!r:.100} is given twice in one object")
        found[key] = value
    return found
