"""What a sound spec may still not use under DSH. Nothing is dropped to make a schema fit."""

import re
from collections.abc import Iterator

from watchbill.workflows.kernel.contracts import Json
from watchbill.workflows.language.contracts import walk
from watchbill.workflows.language.diagnostics import Code, Findings, Path

_Fault = tuple[Path, str, str]

_UNCHECKED = ("unevaluatedItems", "unevaluatedProperties", "$dynamicRef")
_SCALARS = {"string": str, "number": int | float, "integer": int, "boolean": bool}
_HOLDERS = {
    **dict.fromkeys(("properties", "required", "additionalProperties"), ("object",)),
    **dict.fromkeys(("enum", "const"), tuple(_SCALARS)),
    "items": ("array",),
}
"""The types beside which the engine takes each keyword of an answer's schema."""
_COMMON_PATTERN = re.compile(
    r"""(?: \\[dDwWsSbBtnrfv] | \\x[0-9A-Fa-f]{2} | \\u[0-9A-Fa-f]{4} | \\[ -/:-@\[-`{-~]
          | \\[pP]\{[A-Z][a-z]?\} | \(\?: | \((?!\?) | \{\d+(?:,\d*)?\}
          | \[ (?!\^?\]) (?: (?!\[:) [^\]\\] | (?=\\) (?:\\[^pPQx]|\\x\w\w|\\[pP]\{\w\w?\}) )++ \]
          | [^\\(\[\]{}] )*+""",
    re.VERBOSE | re.DOTALL,
)
"""The syntax that RE2 and JavaScript share."""


def require_subset(spec: Json) -> None:
    """Raises `InvalidSpec`."""
    findings = Findings(spec)
    schemas = spec.get("assets", {}).get("schemas", {})
    places = (
        *(((name,), spec[name], _in_contract) for name in ("inputContract", "outputContract")),
        *((("assets", "schemas", name), each, _in_answer) for name, each in schemas.items()),
    )
    for root, schema, faults_in in places:
        for place, part in walk(schema, root):
            for steps, message, remedy in faults_in(part) if isinstance(part, dict) else ():
                findings.add(Code.UNSUPPORTED_KEYWORD, (*place, *steps), message, remedy)
    if findings:
        raise findings.refusal()


def _in_contract(part: Json) -> Iterator[_Fault]:
    for keyword in filter(part.__contains__, _UNCHECKED):
        remedy = "Use additionalProperties, items or $ref."
        yield (keyword,), f"A package for DSH cannot check {keyword}.", remedy
    if not re.match("#(/|$)", part.get("$ref", "#")):
        yield ("$ref",), "A package for DSH follows no anchor.", 'Refer to "#/$defs/NAME".'
    patterns: dict[Path, str] = {
        ("patternProperties", each): each for each in part.get("patternProperties", ())
    }
    for steps, pattern in (patterns | {("pattern",): part.get("pattern", "")}).items():
        if not _COMMON_PATTERN.fullmatch(pattern):
            remedy = r"Write it with no flag, named group, [:class:], script name, \A, \z or \Q."
            yield steps, "JavaScript would read this pattern another way.", remedy


def _in_answer(part: Json) -> Iterator[_Fault]:
    for keyword, types in _HOLDERS.items():
        if keyword in part and part.get("type") not in types:
            remedy = f"Give it one of the types: {', '.join(types)}."
            yield (keyword,), f"DSH takes {keyword} only beside a type that it suits.", remedy
    values = [*part.get("enum", ()), *([part["const"]] if "const" in part else ())]
    if not all(isinstance(each, _SCALARS.get(part.get("type"), object)) for each in values):
        yield ("type",), "A value that it lists is of another type.", "Remove that value."
