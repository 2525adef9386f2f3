"""Typing a value: what a reference can see from where it stands, and whether its path is there."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import final

from watchbill.workflows.kernel.contracts import Json
from watchbill.workflows.language import ir, shapes
from watchbill.workflows.language.diagnostics import Code, Findings, Path, dotted
from watchbill.workflows.language.grammar import Form, nearest
from watchbill.workflows.language.shapes import Shape

INPUTS = "inputs"
ITEM = "item"

_FORBIDDEN = {"prototype", "constructor"}
_IF_OPTIONAL = (
    "Check it first: assert `present`, branch on `is_present`, or read it through `or_default`. "
    "Or, if you declared the field, list it under `required`."
)
_IF_OPTIONAL_IN_ITEM = (
    "No step can check a map's item. End the path before this, so that the model is shown what "
    "holds it. Or, if you declared the field, list it under `required`."
)


@final
@dataclass(frozen=True)
class Typed:
    """Wherever one is expected, None stands for a value whose fault has been reported."""

    value: ir.Value
    shape: Shape


@dataclass(frozen=True)
class Scope:
    """What is known at one point of one path through the program."""

    inputs: Typed | None
    nodes: Mapping[str, Typed | None] = field(default_factory=dict)
    valueless: frozenset[str] = frozenset()
    """Earlier nodes that give no value."""
    sibling: frozenset[str] = frozenset()
    """The nodes of the branch not taken."""
    in_map: bool = False
    item: Typed | None = None
    present: frozenset[Path] = frozenset()
    """A variable and a path, for all that has been checked to be there and not null."""

    def with_node(self, node_id: str, typed: Typed | None) -> "Scope":
        return replace(self, nodes={**self.nodes, node_id: typed})

    def having_checked(self, value: ir.Value | None) -> "Scope":
        if not isinstance(value, ir.Read):
            return self
        paths = {(value.variable, *value.path[:length]) for length in range(len(value.path) + 1)}
        return replace(self, present=self.present | paths)


class Values:
    def __init__(self, form: Form, findings: Findings, node_ids: frozenset[str]) -> None:
        self._form = form
        self._report = findings.add
        self._node_ids = node_ids

    def check(self, value: Json, path: Path, scope: Scope, *, maybe: bool = False) -> Typed | None:
        """Type a literal or a reference. With `maybe`, its path need not lead anywhere."""
        if not self._form.is_sound(path):
            return None
        if "literal" in value:
            literal = value["literal"]
            return Typed(ir.Literal(ir.frozen_json(literal)), shapes.of_value(literal))
        reference, path = value["ref"], (*path, "ref")
        steps = reference.get("path", [])
        start = self._start(reference, path, scope)
        if not self._is_allowed(steps, (*path, "path")) or start is None:
            return None
        return self._follow(start, steps, (*path, "path"), scope, maybe)

    def require(self, typed: Typed | None, wanted: Shape, path: Path, remedy: str) -> Typed | None:
        """The value, if it is certain to have the wanted shape."""
        problems = list(shapes.mismatches(typed.shape, wanted, strict=True)) if typed else []
        if problems:
            self._report(Code.TYPE_MISMATCH, path, " ".join(problems[:10]), remedy)
        return None if problems else typed

    def _start(self, reference: Json, path: Path, scope: Scope) -> Typed | None:
        place = (*path, "node")
        if reference["scope"] == "node":
            if "node" in reference:
                return self._node(reference["node"], place, scope)
            self._report(Code.MISSING_FIELD, place, "This is required.", "Name an earlier node.")
        elif "node" in reference:
            remedy = 'Remove it, or set "scope": "node".'
            self._report(Code.UNKNOWN_FIELD, place, "Only the scope `node` takes a node.", remedy)
        elif reference["scope"] == "input":
            return scope.inputs
        elif scope.in_map:
            return scope.item
        else:
            message = "`item` exists only in the inputs of an agent_map."
            remedy = "Refer to the input or to an earlier node."
            self._report(Code.ITEM_OUTSIDE_MAP, (*path, "scope"), message, remedy)
        return None

    def _node(self, name: str, path: Path, scope: Scope) -> Typed | None:
        if name in scope.nodes:
            return scope.nodes[name]
        if name in scope.valueless:
            remedy = "Refer to an agent, an agent_map or a transform."
            self._report(Code.NODE_HAS_NO_VALUE, path, f"{name!r} gives no value.", remedy)
        elif name in scope.sibling:
            message = f"{name!r} is in the other block of the branch, which does not run."
            self._report(Code.SIBLING_BRANCH_REFERENCE, path, message, "Move it before the branch.")
        elif name in self._node_ids:
            message = f"{name!r} has not finished at this point."
            self._report(Code.FORWARD_REFERENCE, path, message, "Refer to an earlier node.")
        else:
            message = f"There is no node {name[:100]!r}."
            self._report(Code.UNKNOWN_NODE_REFERENCE, path, message, nearest(name, scope.nodes))
        return None

    def _is_allowed(self, steps: list[str | int], path: Path) -> bool:
        for index, step in enumerate(steps):
            name = str(step)
            if name in _FORBIDDEN or (name.startswith("__") and name.endswith("__")):
                message = f"No path may hold {name[:100]!r}."
                self._report(Code.FORBIDDEN_PATH, (*path, index), message, "Rename that field.")
                return False
        return True

    def _follow(
        self, start: Typed, steps: list[str | int], path: Path, scope: Scope, maybe: bool
    ) -> Typed | None:
        assert isinstance(start.value, ir.Read)
        variable = start.value.variable
        shape = start.shape.without_null() if (variable,) in scope.present else start.shape
        certain = True
        for index, step in enumerate(steps):
            inner = self._step(shape.without_null(), step, (*path, index))
            if inner is None:
                return None
            declared = step < shape.min_items if isinstance(step, int) else step in shape.required
            if (variable, *steps[: index + 1]) in scope.present:
                inner = inner.without_null()
            elif "null" in shape.kinds or not declared:
                certain = False
                if not maybe:
                    message = f"`{dotted(steps[: index + 1])}` may be absent."
                    remedy = _IF_OPTIONAL_IN_ITEM if variable == ITEM else _IF_OPTIONAL
                    self._report(Code.UNCHECKED_OPTIONAL, (*path, index), message, remedy)
                    return None
            shape = inner
        return Typed(ir.Read(variable, tuple(steps), certain), shape)

    def _step(self, shape: Shape, step: str | int, path: Path) -> Shape | None:
        container = "array" if isinstance(step, int) else "object"
        if shape.kinds != {container}:
            message = f"{step!r:.100} needs an {container}, and what holds it is {shape}."
            remedy = "Fix the path, or declare that type in the contract or schema."
            self._report(Code.TYPE_MISMATCH, path, message, remedy)
        elif isinstance(step, int):
            if shape.max_items is None or step < shape.max_items:
                return shape.item
            message = f"The array has at most {shape.max_items} items."
            self._report(Code.UNKNOWN_PATH, path, message, "Indexes start at 0.")
        elif step in shape.fields:
            return shape.fields[step]
        else:
            message = f"There is no field {step[:100]!r}."
            self._report(Code.UNKNOWN_PATH, path, message, nearest(step, shape.fields))
        return None
