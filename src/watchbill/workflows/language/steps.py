"""Checking a spec's steps, and building their IR.

A part that has a fault gives None, once the fault is reported. Whatever depends on it then stays
silent, and all else is still checked, so that each mistake is told once and all are told together.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count

from watchbill.workflows import catalog
from watchbill.workflows.kernel.contracts import Json
from watchbill.workflows.kernel.runtime import INVALID_OUTPUT, SUCCEEDED
from watchbill.workflows.language import ir, shapes
from watchbill.workflows.language.agent_schemas import in_writing_order
from watchbill.workflows.language.applications import Applications
from watchbill.workflows.language.diagnostics import Code, Findings, Path
from watchbill.workflows.language.grammar import (
    CALLS_TO_FIT,
    DEFAULT_BATCH_SIZE,
    DEFAULT_OUTPUT_TOKENS,
    NODE_TYPES,
    Form,
    nearest,
)
from watchbill.workflows.language.scopes import ITEM, Scope, Typed, Values
from watchbill.workflows.language.shapes import ANY, BOOLEAN, NULL, STRING, Shape

_RESHAPINGS = {
    "narrow": (catalog.NARROWINGS, Code.UNKNOWN_NARROWING),
    "fit": (catalog.FITTINGS, Code.UNKNOWN_FITTING),
}


@dataclass(frozen=True)
class Declarations:
    """All that a spec says outside its steps. Assets are None if their table is malformed."""

    prompts: Mapping[str, str] | None
    schemas: Mapping[str, Json] | None
    answers: Mapping[str, Shape | None]
    output: Shape | None


@dataclass(frozen=True)
class _Checked:
    node: ir.Node | None
    scope: Scope
    """What the next step can see."""
    calls: int = 0


def node_ids(steps: Json, path: Path) -> Iterator[tuple[str, Path]]:
    """Each id in a block, however malformed the rest of it is."""
    for index, node in enumerate(steps if isinstance(steps, list) else ()):
        if isinstance(node, dict):
            if isinstance(node.get("id"), str):
                yield node["id"], (*path, index, "id")
            for block in ("then", "else"):
                yield from node_ids(node.get(block), (*path, index, block))


def _calls_each(step: Json) -> int:
    return CALLS_TO_FIT if "fit" in step else 1


class Steps:
    def __init__(
        self,
        declared: Declarations,
        form: Form,
        findings: Findings,
        values: Values,
        functions: Applications,
    ) -> None:
        self._declared = declared
        self._form = form
        self._report = findings.add
        self._values = values
        self._functions = functions
        self._variables = (f"step_{number}" for number in count(1))
        self._tests: dict[ir.Value, ir.Value | None] = {}
        """For a transform's value: what is present when it is true."""

    def block(self, steps: Json, path: Path, scope: Scope) -> tuple[ir.Block, int]:
        """The nodes that are sound, and the most agent calls that the block can make."""
        if not self._form.is_usable(path):
            return (), 0
        nodes: list[ir.Node] = []
        calls = 0
        for index, step in enumerate(steps):
            place = (*path, index)
            if not self._is_node(step, place):
                if isinstance(step, dict) and isinstance(step.get("id"), str):
                    scope = scope.with_node(step["id"], None)
                continue
            self._check_position(step["type"], place, is_last=index == len(steps) - 1)
            checked = self._CHECKERS[step["type"]](self, step, place, scope)
            nodes += filter(None, [checked.node])
            calls += checked.calls
            scope = checked.scope
        if not steps or self._goes_on(steps[-1], (*path, len(steps) - 1)):
            message = "This block ends with no result."
            self._report(Code.MISSING_RESULT, path, message, "End it with a result node.")
        return tuple(nodes), calls

    def _is_node(self, step: Json, path: Path) -> bool:
        return self._form.is_sound((*path, "id")) and step.get("type") in NODE_TYPES

    def _goes_on(self, step: Json, path: Path) -> bool:
        return self._is_node(step, path) and step["type"] not in ("result", "branch")

    def _check_position(self, kind: str, path: Path, *, is_last: bool) -> None:
        if kind == "branch" and len(path) > 2:
            remedy = "Work out one condition before a single branch, or use an assert."
            self._report(Code.NESTED_BRANCH, path, "A branch cannot hold a branch.", remedy)
        if kind == "branch" and not is_last:
            remedy = (
                "Move the later steps into its blocks, before each result. Copies need new ids."
            )
            self._report(Code.BRANCH_NOT_TERMINAL, path, "Steps follow this branch.", remedy)
        if kind == "result" and not is_last:
            remedy = "Remove them, or move the result to the end."
            self._report(Code.RESULT_NOT_TERMINAL, path, "Steps follow this result.", remedy)

    def _agent(self, step: Json, path: Path, scope: Scope) -> _Checked:
        variable = next(self._variables)
        agent, answer = self._call(step, path, scope, variable)
        typed = answer and Typed(ir.Read(variable, ()), answer)
        return _Checked(agent, scope.with_node(step["id"], typed), calls=_calls_each(step))

    def _agent_map(self, step: Json, path: Path, scope: Scope) -> _Checked:
        over = self._field(step, "over", path, scope, shapes.array(ANY))
        item = over and Typed(ir.Read(ITEM, ()), over.shape.item)
        variable = next(self._variables)
        agent, answer = self._call(step, path, replace(scope, in_map=True, item=item), variable)
        bound = self._bound(step, path, over.shape) if over else None
        node = typed = None
        if over and answer and bound is not None:
            maybe = {"value": shapes.either(answer, NULL), "error": shapes.either(STRING, NULL)}
            rows = shapes.array(
                shapes.record({"item": over.shape.item, **maybe}), over.shape.min_items, bound
            )
            typed = Typed(ir.Read(variable, ()), rows)
            batch_size = step.get("batchSize", DEFAULT_BATCH_SIZE)
            node = agent and ir.AgentMap(
                **vars(agent), over=over.value, bound=bound, batch_size=batch_size
            )
        return _Checked(
            node, scope.with_node(step["id"], typed), calls=(bound or 0) * _calls_each(step)
        )

    def _bound(self, step: Json, path: Path, over: Shape) -> int | None:
        if not self._form.is_sound((*path, "maxItems")):
            return None
        bounds = [each for each in (over.max_items, step.get("maxItems")) if each is not None]
        if not bounds:
            message = "Nothing limits the length of this array."
            remedy = "Give the array maxItems in the input contract, or give this node maxItems."
            self._report(Code.UNBOUNDED_MAP, (*path, "over"), message, remedy)
        return min(bounds, default=None)

    def _call(
        self, step: Json, path: Path, scope: Scope, variable: str
    ) -> tuple[ir.Agent | None, Shape | None]:
        """What an agent and an agent_map have in common, and the shape of one answer."""
        prompt = self._asset(step, "prompt", path, self._declared.prompts)
        schema = self._asset(step, "schema", path, self._declared.schemas)
        answer = None if schema is None else self._declared.answers[step["schema"]]
        inputs = self._inputs(step, path, scope)
        for key in _RESHAPINGS:
            if key in step and self._form.is_sound((*path, key)):
                self._check_reshaping(key, step[key], path, inputs)
        if prompt is None or answer is None or inputs is None:
            return None, answer
        task = ir.Task(
            prompt=prompt,
            schema=ir.frozen_json(in_writing_order(schema)),
            max_output_tokens=step.get("maxOutputTokens", DEFAULT_OUTPUT_TOKENS),
            narrowing=step.get("narrow"),
            fitting=step.get("fit"),
        )
        assert isinstance(inputs.value, ir.Fields)
        return ir.Agent(step["id"], variable, task, inputs.value), answer

    def _asset(self, step: Json, kind: str, path: Path, assets: Mapping[str, Json] | None) -> Json:
        if assets is None or not self._form.is_sound((*path, kind)):
            return None
        if step[kind] not in assets:
            message = f"assets.{kind}s has no key {step[kind][:100]!r}."
            remedy = f"Put the {kind} there, and name its key here. {nearest(step[kind], assets)}"
            self._report(Code.UNKNOWN_ASSET, (*path, kind), message, remedy)
        return assets.get(step[kind])

    def _inputs(self, step: Json, path: Path, scope: Scope) -> Typed | None:
        path = (*path, "inputs")
        if not self._form.is_usable(path):
            return None
        given = step.get("inputs", {})
        checked = {name: self._values.check(given[name], (*path, name), scope) for name in given}
        sound = {name: typed for name, typed in checked.items() if typed}
        if len(sound) < len(given):
            return None
        fields = ir.Fields(tuple((name, typed.value) for name, typed in sound.items()))
        return Typed(fields, shapes.record({name: typed.shape for name, typed in sound.items()}))

    def _check_reshaping(self, key: str, name: str, path: Path, inputs: Typed | None) -> None:
        if found := self._functions.find(name, (*path, key), *_RESHAPINGS[key]):
            remedy = f"Give the inputs that {name} needs, or remove `{key}`."
            self._values.require(inputs, found.takes, (*path, "inputs"), remedy)

    def _transform(self, step: Json, path: Path, scope: Scope) -> _Checked:
        found = self._functions.check(step, path, scope, catalog.TRANSFORMS, Code.UNKNOWN_TRANSFORM)
        if found is None:
            return _Checked(None, scope.with_node(step["id"], None))
        node = ir.Transform(step["id"], next(self._variables), found.call)
        typed = Typed(ir.Read(node.variable, ()), found.returns)
        self._tests[typed.value] = found.tested
        return _Checked(node, scope.with_node(step["id"], typed))

    def _assert(self, step: Json, path: Path, scope: Scope) -> _Checked:
        found = self._functions.check(step, path, scope, catalog.CHECKS, Code.UNKNOWN_CHECK)
        status = step.get("status", INVALID_OUTPUT)
        if status == SUCCEEDED:
            message = "A run whose check fails cannot succeed."
            self._report(Code.INVALID_FIELD, (*path, "status"), message, "Give another status.")
        scope = replace(scope, valueless=scope.valueless | {step["id"]})
        if found is None:
            return _Checked(None, scope)
        node = ir.Assert(step["id"], found.call, status, step.get("message", ""))
        return _Checked(node, scope.having_checked(found.tested))

    def _branch(self, step: Json, path: Path, scope: Scope) -> _Checked:
        condition = self._field(step, "if", path, scope, BOOLEAN)
        scope = replace(scope, valueless=scope.valueless | {step["id"]})
        when_true = scope.having_checked(condition and self._tests.get(condition.value))

        def check(block: str, other: str, known: Scope) -> tuple[ir.Block, int]:
            sibling = frozenset(name for name, _ in node_ids(step.get(other), ()))
            return self.block(step.get(block), (*path, block), replace(known, sibling=sibling))

        then, calls_if_true = check("then", "else", when_true)
        otherwise, calls_if_false = check("else", "then", scope)
        node = condition and ir.Branch(step["id"], condition.value, then, otherwise)
        return _Checked(node, scope, calls=max(calls_if_true, calls_if_false))

    def _result(self, step: Json, path: Path, scope: Scope) -> _Checked:
        step = {"value": {"literal": None}, "message": {"literal": ""}, **step}
        value = self._field(step, "value", path, scope, ANY)
        message = self._field(step, "message", path, scope, STRING)
        status = step.get("status", "")
        if value and self._declared.output and status == SUCCEEDED:
            problems = list(shapes.mismatches(value.shape, self._declared.output, strict=False))
            if problems:
                remedy = "Make the value and outputContract agree."
                self._report(Code.TYPE_MISMATCH, (*path, "value"), " ".join(problems[:10]), remedy)
        node = value and message and ir.Result(step["id"], status, value.value, message.value)
        return _Checked(node, replace(scope, valueless=scope.valueless | {step["id"]}))

    def _field(
        self, step: Json, name: str, path: Path, scope: Scope, wanted: Shape
    ) -> Typed | None:
        typed = self._values.check(step.get(name), (*path, name), scope)
        return self._values.require(typed, wanted, (*path, name), "Give a value of that type.")

    _CHECKERS = {
        "agent": _agent,
        "agent_map": _agent_map,
        "transform": _transform,
        "assert": _assert,
        "branch": _branch,
        "result": _result,
    }
