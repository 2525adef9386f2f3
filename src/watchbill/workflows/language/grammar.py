"""The form of a spec, as the JSON Schema that is published and that the compiler itself uses."""

from collections.abc import Iterable, Iterator, Mapping

from jsonschema import Draft202012Validator, ValidationError

from watchbill.base.errors import suggest
from watchbill.workflows import catalog
from watchbill.workflows.kernel.contracts import Json, short_message
from watchbill.workflows.kernel.schemas import record
from watchbill.workflows.language.contracts import DIALECT
from watchbill.workflows.language.diagnostics import Code, Findings, Path

MAX_AGENT_CALLS = 1000
MAX_STEPS = 100
CALLS_TO_FIT = 15
"""What each call of a node with `fit` counts as in the worst case."""
DEFAULT_BATCH_SIZE = 2
DEFAULT_OUTPUT_TOKENS = 1024

# `$` also matches before a last line end in Python, so each pattern ends with a lookahead.
_END = r"(?![\s\S])"


def _about(description: str, **schema: Json) -> Json:
    return {"description": description, **schema}


def _text(description: str, longest: int, **more: Json) -> Json:
    return _about(description, type="string", minLength=1, maxLength=longest, **more)


def _count(description: str, least: int, most: int, **more: Json) -> Json:
    return _about(description, type="integer", minimum=least, maximum=most, **more)


def _one_of(description: str, names: Iterable[str]) -> Json:
    """Editors offer the examples. A wrong name is left to the checker, which has a code for it."""
    return _about(description, type="string", examples=list(names))


def _value(description: str) -> Json:
    return {"description": description, "$ref": "#/$defs/value"}


def _values(description: str) -> Json:
    return _about(description, type="object", additionalProperties={"$ref": "#/$defs/value"})


def _block(description: str) -> Json:
    return _about(description, type="array", maxItems=MAX_STEPS, items={"$ref": "#/$defs/node"})


_STATUS = _text(
    "Lower-case words joined by `_`. Only `succeeded` is a success.",
    64,
    pattern=f"^[a-z][a-z0-9_]*{_END}",
)
_TASK = {
    "prompt": _about("A key of assets.prompts.", type="string"),
    "schema": _about("A key of assets.schemas.", type="string"),
}
_TASK_OPTIONS = {
    "inputs": _values("All that the model is shown beside the prompt, by name."),
    "maxOutputTokens": _count("The longest answer.", 1, 65_536, default=DEFAULT_OUTPUT_TOKENS),
    "narrow": _one_of("A stricter schema for the embedded model.", catalog.NARROWINGS),
    "fit": _one_of("What to do about inputs that are too long for the model.", catalog.FITTINGS),
}
_WITH = {"with": _values("The arguments, by name.")}

_NODES: Mapping[str, tuple[Json, Json]] = {
    "agent": (_TASK, _TASK_OPTIONS),
    "agent_map": (
        {**_TASK, "over": _value("An array. The scope `item` is each of its items in turn.")},
        {
            **_TASK_OPTIONS,
            "batchSize": _count("How many calls at a time.", 1, 8, default=DEFAULT_BATCH_SIZE),
            "maxItems": _count("A bound to check in the run.", 1, MAX_AGENT_CALLS),
        },
    ),
    "transform": ({"use": _one_of("The function.", catalog.TRANSFORMS), **_WITH}, {}),
    "assert": (
        {"use": _one_of("The check.", catalog.CHECKS), **_WITH},
        {"status": _STATUS, "message": _text("What to tell the user if it fails.", 2000)},
    ),
    "branch": (
        {
            "if": _value("A boolean."),
            "then": _block("The steps for true, ending in a result."),
            "else": _block("The steps for false, ending in a result."),
        },
        {},
    ),
    "result": (
        {"status": _STATUS},
        {"value": _value("The output."), "message": _value("What is wrong and what to supply.")},
    ),
}
NODE_TYPES = tuple(_NODES)

_REFERENCE = record(
    {"scope": _about("Where the path starts.", enum=["input", "node", "item"])},
    {
        "node": _about("With the scope `node`: an earlier node's id.", type="string"),
        "path": _about(
            "Field names and indexes.",
            type="array",
            maxItems=32,
            items={"type": ["string", "integer"], "minimum": 0},
        ),
    },
)
_VALUE = {
    **record({}, {"literal": _about("Any JSON, as it stands."), "ref": _REFERENCE}),
    "minProperties": 1,
    "maxProperties": 1,
}
_NODE = {
    "type": "object",
    "properties": {"id": _text("Unique in the spec.", 64), "type": {"enum": list(_NODES)}},
    "required": ["id", "type"],
    "allOf": [
        {
            "if": {"type": "object", "properties": {"type": {"const": kind}}, "required": ["type"]},
            "then": record(required, {"id": True, "type": True, **optional}),
        }
        for kind, (required, optional) in _NODES.items()
    ],
}
_NORMALISER = record(
    {"use": _one_of("The function.", catalog.NORMALISERS)},
    {"settings": _about("Its settings, as plain JSON.", type="object")},
)
_ASSETS = record(
    {},
    {
        "prompts": {"type": "object", "additionalProperties": _text("A prompt.", 100_000)},
        "schemas": {"type": "object", "additionalProperties": {"type": "object"}},
    },
)

SPEC_SCHEMA = {
    "$schema": DIALECT,
    "title": "Watchbill workflow spec",
    **record(
        {
            "id": _text(
                "Lower-case words joined by `-`, such as action-items.",
                40,
                pattern=f"^[a-z][a-z0-9]*(-[a-z0-9]+)*{_END}",
            ),
            "version": _text(
                'Three numbers as text, such as "1.0.0".',
                20,
                pattern=rf"^(0|[1-9][0-9]*)(\.(0|[1-9][0-9]*)){{2}}{_END}",
            ),
            "description": _text("What it does, and when an agent should use it.", 1000),
            "limits": record(
                {"maxAgentCalls": _count("The most that one run may make.", 0, MAX_AGENT_CALLS)}
            ),
            "inputContract": _about("JSON Schema of the inputs: an object.", type="object"),
            "outputContract": _about("JSON Schema of a successful run's value.", type="object"),
            "steps": _block("The nodes, in order. The last is a result or a branch."),
        },
        {
            "$schema": _about("For editors. It is no part of the spec's hash.", type="string"),
            "defaults": _about("A value for each input that may be left out.", type="object"),
            "normalise": _about(
                "What is done to the inputs before the first step.",
                type="array",
                maxItems=10,
                items=_NORMALISER,
            ),
            "assets": _ASSETS,
            "examples": _about(
                "Inputs to publish with a package.",
                type="array",
                maxItems=10,
                items={"type": "object"},
            ),
        },
    ),
    "$defs": {"node": _NODE, "value": _VALUE},
}

_VALIDATOR = Draft202012Validator(SPEC_SCHEMA)
_VALUE_FORM = 'Write {"literal": ...} or {"ref": {"scope": ..., "path": [...]}}.'


class Form:
    """Which parts of a spec are well formed, so that the checker can go on with those."""

    def __init__(self, spec: Json, findings: Findings) -> None:
        self._faults: set[Path] = set()
        for error in _VALIDATOR.iter_errors(spec):
            for code, path, message, remedy in explain(error):
                findings.add(code, path, message, remedy)
                if code is not Code.UNKNOWN_FIELD:
                    self._faults.add(path)
                elif error.schema is _VALUE:
                    self._faults.add(path[:-1])
            if findings.full:
                raise findings.refusal()

    def is_usable(self, path: Path) -> bool:
        """Whether what is there has the right type, whatever it may hold."""
        return not any(path[:length] in self._faults for length in range(len(path) + 1))

    def is_sound(self, path: Path) -> bool:
        """Whether what is there is well formed throughout."""
        return self.is_usable(path) and not any(each[: len(path)] == path for each in self._faults)


def explain(error: ValidationError) -> Iterator[tuple[Code, Path, str, str]]:
    path = tuple(error.absolute_path)
    schema: Json = error.schema
    found: Json = error.instance
    if error.validator == "required":
        for name in schema["required"]:
            if name not in found:
                about = schema["properties"][name].get("description", "")
                yield (
                    Code.MISSING_FIELD,
                    (*path, name),
                    "This is required.",
                    f"Add it. {about}".strip(),
                )
    elif error.validator == "additionalProperties":
        for name in sorted(found.keys() - schema["properties"].keys()):
            remedy = _VALUE_FORM if schema is _VALUE else nearest(name, schema["properties"])
            yield Code.UNKNOWN_FIELD, (*path, name), "There is no such field.", remedy
    elif schema is _VALUE:
        yield Code.INVALID_FIELD, path, "This is not a value.", _VALUE_FORM
    elif error.validator == "enum":
        message = f"{repr(found)[:100]} is not allowed."
        yield Code.INVALID_FIELD, path, message, nearest(str(found), schema["enum"])
    elif error.validator == "pattern":
        message = f"{found[:100]!r} does not have the right form."
        yield Code.INVALID_FIELD, path, message, schema["description"]
    else:
        remedy = f"Change it. {schema.get('description', '')}".strip()
        yield Code.INVALID_FIELD, path, f"{short_message(error)}.", remedy


def nearest(wrong: str, known: Iterable[str]) -> str:
    """Like `suggest`, for names that have capitals."""
    names = list(known)
    for name in names:
        if name.lower() == wrong.strip().lower().replace("_", "").replace("-", ""):
            return f"Did you mean {name!r}?"
    return suggest(wrong, names) if names else "There is none yet. Add one, or remove this."
