"""The schemas that agents answer in: only those keywords that every runner enforces."""

from collections.abc import Iterator

from watchbill.agents.schemas.output_schema import MAX_SCHEMA_BYTES
from watchbill.workflows.kernel.contracts import Json
from watchbill.workflows.language import contracts
from watchbill.workflows.language.contracts import is_json_schema, shape_of
from watchbill.workflows.language.diagnostics import Code, Findings, Path
from watchbill.workflows.language.ir import frozen_json
from watchbill.workflows.language.shapes import Shape

KEYWORDS = (
    *("type", "description", "properties", "required", "additionalProperties"),
    *("items", "enum", "const"),
)
_REMOVE = (
    f"Remove it: an answer's schema has only {', '.join(KEYWORDS)}. Ask for a limit in the "
    "description, and enforce it in outputContract."
)


def check_agent_schema(schema: Json, path: Path, findings: Findings) -> Shape | None:
    """The shape of an answer, or None if the schema is too faulty to tell."""
    if not is_json_schema(schema, path, findings):
        return None
    if schema.get("type") != "object":
        remedy = 'Give it "type": "object", with a list or a text as one of its properties.'
        findings.add(Code.INVALID_SCHEMA, (*path, "type"), "An answer must be an object.", remedy)
    if len(frozen_json(schema).encode()) > MAX_SCHEMA_BYTES:
        message = f"It is larger than {MAX_SCHEMA_BYTES:,} bytes."
        findings.add(Code.SPEC_TOO_LARGE, path, message, "Ask for less in one answer.")
    for fault in _faults(schema, path):
        findings.add(*fault)
    return shape_of(in_writing_order(schema))


def in_writing_order(schema: Json) -> Json:
    """The schema with its properties in the order of `required`, and then the optional ones.

    A model writes fields in the order that it is shown, and the order of keys is no part of a spec.
    """
    if not isinstance(schema, dict):
        return schema
    ordered = {keyword: schema[keyword] for keyword in KEYWORDS if keyword in schema}
    if "items" in schema:
        ordered["items"] = in_writing_order(schema["items"])
    if "additionalProperties" in schema:
        ordered["additionalProperties"] = schema["additionalProperties"] is not False
    if properties := schema.get("properties"):
        names = [name for name in (*schema.get("required", ()), *properties) if name in properties]
        ordered["properties"] = {
            name: in_writing_order(properties[name]) for name in dict.fromkeys(names)
        }
    return ordered


def _faults(schema: Json, path: Path) -> Iterator[tuple[Code, Path, str, str]]:
    if not isinstance(schema, dict) or not schema.keys() & {"type", "enum", "const", "$ref"}:
        yield Code.INVALID_SCHEMA, path, "It has no type.", "Give it a type, an enum or a const."
    if not isinstance(schema, dict):
        return
    for keyword in schema:
        if keyword not in contracts.KEYWORDS:
            code, place, message, remedy = contracts.unknown_keyword(keyword, path, KEYWORDS)
            yield code, place, message, remedy if remedy.startswith("Did") else _REMOVE
        elif keyword not in KEYWORDS:
            message = f"Not every runner enforces {keyword!r}."
            yield Code.UNSUPPORTED_KEYWORD, (*path, keyword), message, _REMOVE
    if isinstance(schema.get("type"), list):
        remedy = "Give one type. Leave a field out of `required` if it may be unknown."
        yield Code.UNSUPPORTED_KEYWORD, (*path, "type"), "This is a list of types.", remedy
    if isinstance(schema.get("additionalProperties"), dict):
        place = (*path, "additionalProperties")
        yield Code.UNSUPPORTED_KEYWORD, place, "This is a schema.", "Give true or false."
    properties = schema.get("properties", {})
    for name in schema.get("required", ()):
        if name not in properties:
            message = f"{name[:100]!r} is required, and not described."
            yield Code.INVALID_SCHEMA, (*path, "required"), message, "Add it to properties."
    for name, inner in properties.items():
        yield from _faults(inner, (*path, "properties", name))
    if "items" in schema:
        yield from _faults(schema["items"], (*path, "items"))
