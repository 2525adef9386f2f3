"""What the compiler says about a spec. The codes are stable."""

from collections.abc import Sequence
from enum import StrEnum

from watchbill.base.errors import BadInput
from watchbill.base.records import Record

MAX_DIAGNOSTICS = 200

Path = tuple[str | int, ...]


class Code(StrEnum):
    SPEC_TOO_LARGE = "SPEC_TOO_LARGE"
    SPEC_TOO_DEEP = "SPEC_TOO_DEEP"
    NOT_JSON = "NOT_JSON"
    SECRET_IN_SPEC = "SECRET_IN_SPEC"
    UNKNOWN_FIELD = "UNKNOWN_FIELD"
    MISSING_FIELD = "MISSING_FIELD"
    INVALID_FIELD = "INVALID_FIELD"

    INVALID_SCHEMA = "INVALID_SCHEMA"
    UNSUPPORTED_KEYWORD = "UNSUPPORTED_KEYWORD"
    NON_LOCAL_REFERENCE = "NON_LOCAL_REFERENCE"
    INVALID_DEFAULT = "INVALID_DEFAULT"
    INVALID_EXAMPLE = "INVALID_EXAMPLE"

    DUPLICATE_NODE_ID = "DUPLICATE_NODE_ID"
    UNKNOWN_ASSET = "UNKNOWN_ASSET"
    UNKNOWN_TRANSFORM = "UNKNOWN_TRANSFORM"
    UNKNOWN_CHECK = "UNKNOWN_CHECK"
    UNKNOWN_NORMALISER = "UNKNOWN_NORMALISER"
    UNKNOWN_NARROWING = "UNKNOWN_NARROWING"
    UNKNOWN_FITTING = "UNKNOWN_FITTING"
    LITERAL_REQUIRED = "LITERAL_REQUIRED"

    UNKNOWN_NODE_REFERENCE = "UNKNOWN_NODE_REFERENCE"
    FORWARD_REFERENCE = "FORWARD_REFERENCE"
    SIBLING_BRANCH_REFERENCE = "SIBLING_BRANCH_REFERENCE"
    NODE_HAS_NO_VALUE = "NODE_HAS_NO_VALUE"
    ITEM_OUTSIDE_MAP = "ITEM_OUTSIDE_MAP"
    FORBIDDEN_PATH = "FORBIDDEN_PATH"
    UNKNOWN_PATH = "UNKNOWN_PATH"
    UNCHECKED_OPTIONAL = "UNCHECKED_OPTIONAL"
    TYPE_MISMATCH = "TYPE_MISMATCH"
    VALUE_TOO_COMPLEX = "VALUE_TOO_COMPLEX"

    BRANCH_NOT_TERMINAL = "BRANCH_NOT_TERMINAL"
    NESTED_BRANCH = "NESTED_BRANCH"
    RESULT_NOT_TERMINAL = "RESULT_NOT_TERMINAL"
    MISSING_RESULT = "MISSING_RESULT"
    UNBOUNDED_MAP = "UNBOUNDED_MAP"
    TOO_MANY_AGENTS = "TOO_MANY_AGENTS"


class Diagnostic(Record):
    code: Code
    node: str | None
    """The id of the innermost node that holds the fault."""
    path: Path
    """From the root of the spec to the field."""
    message: str
    remedy: str

    @property
    def heading(self) -> str:
        node = f" (node {self.node!r})" if self.node is not None else ""
        return f"{self.code} at {dotted(self.path) or 'the top'}{node}"

    def __str__(self) -> str:
        return f"{self.heading}: {self.message} {self.remedy}"


class InvalidSpec(BadInput):
    def __init__(self, diagnostics: Sequence[Diagnostic]) -> None:
        message = "\n".join(map(str, diagnostics))
        super().__init__("invalid-spec", message, "Fix the spec, and validate it again.")
        self.diagnostics = tuple(diagnostics)


class Findings:
    """The diagnostics of one spec, gathered so that its author gets them all at once."""

    def __init__(self, spec: object = None) -> None:
        self._spec = spec
        self._found: dict[Diagnostic, None] = {}

    def __len__(self) -> int:
        return len(self._found)

    @property
    def full(self) -> bool:
        return len(self._found) >= MAX_DIAGNOSTICS

    def add(self, code: Code, path: Path, message: str, remedy: str) -> None:
        if not self.full:
            node = self._node_at(path)
            found = Diagnostic(code=code, node=node, path=path, message=message, remedy=remedy)
            self._found[found] = None

    def refusal(self) -> InvalidSpec:
        return InvalidSpec(list(self._found))

    def _node_at(self, path: Path) -> str | None:
        node, holder = None, self._spec
        for block, index in zip(path[::2], path[1::2], strict=False):
            if block not in ("steps", "then", "else") or not isinstance(holder, dict):
                break
            holder = holder[block][index]
            if isinstance(holder, dict) and isinstance(holder.get("id"), str):
                node = holder["id"]
        return node


def dotted(path: Sequence[str | int]) -> str:
    return ".".join(map(str, path))
