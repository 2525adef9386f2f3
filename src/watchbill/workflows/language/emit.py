"""From the IR to a Python module that a person can read.

Every name in the module is the compiler's or the catalog's. An author's text gets in only through
`repr`, as a constant or in a comment, so no text can change what the module does.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from watchbill.workflows.kernel.contracts import Json
from watchbill.workflows.language import ir
from watchbill.workflows.language.scopes import INPUTS, ITEM

_WIDTH = 100
_INDENT = "    "
_LONGEST_STRING = 80


@dataclass(frozen=True)
class _Group:
    """Brackets whose parts go on one line if they fit, and else on a line each."""

    opening: str
    parts: tuple["_Code", ...]
    closing: str
    separator: str = ","

    def __str__(self) -> str:
        return self.opening + f"{self.separator} ".join(map(str, self.parts)) + self.closing


_Code = str | _Group


def emit(program: ir.Program) -> str:
    lines = [
        '"""Compiled by Watchbill from the spec.json beside it. A changed byte is refused."""',
        "",
        f"from .kernel import {', '.join(sorted(_modules(program)))}",
        "from .kernel.runtime import Result, Task",
        "",
        "",
        f"def normalise({INPUTS}):",
        f"    {INPUTS} = contracts.admit({INPUTS}, INPUT_CONTRACT, DEFAULTS)",
        *(line for call in program.normalisers for line in _set(INPUTS, _kernel_call(call), 1)),
        f"    return {INPUTS}",
        "",
        "",
        f"async def run(runtime, {INPUTS}):",
        *_block(program.steps, 1),
        "",
        "",
        f"MAX_CALLS = {program.max_calls}",
        *_tasks(program.agents),
        "",
        *_set("DEFAULTS", _frozen(program.defaults), 0),
        *_set("INPUT_CONTRACT", _frozen(program.input_contract), 0),
        *_set("OUTPUT_CONTRACT", _frozen(program.output_contract), 0),
    ]
    return "\n".join(lines) + "\n"


def _modules(program: ir.Program) -> set[str]:
    nodes = list(ir.all_nodes(program.steps))
    calls = [node.call for node in nodes if isinstance(node, ir.Transform | ir.Assert)]
    modules = {call.function.partition(".")[0] for call in (*program.normalisers, *calls)}
    if any(isinstance(node, ir.Agent) and node.task.narrowing for node in nodes):
        modules.add("narrowing")
    if any(isinstance(node, ir.Agent) and node.task.fitting for node in nodes):
        modules.add("fitting")
    return {"contracts", *modules}


def _block(block: ir.Block, depth: int) -> Iterator[str]:
    for index, node in enumerate(block):
        if index:
            yield ""
        yield f"{_INDENT * depth}# {node.id!r}"
        yield from _statement(node, depth)


def _statement(node: ir.Node, depth: int) -> Iterator[str]:
    match node:
        case ir.AgentMap():
            over = _value(node.over)
            shown = _Group("[", (_value(node.inputs), _prefixed(f"for {ITEM} in ", over)), "]", "")
            options = {"items": over, "bound": str(node.bound), "batch_size": str(node.batch_size)}
            call = _call("await runtime.agent_map", _task_name(node), shown, **options)
            yield from _set(node.variable, call, depth)
        case ir.Agent():
            call = _call("await runtime.agent", _task_name(node), _value(node.inputs))
            yield from _set(node.variable, call, depth)
        case ir.Transform():
            yield from _set(node.variable, _kernel_call(node.call), depth)
        case ir.Assert():
            options = {"status": _data(node.status), "message": _data(node.message)}
            call = _call("runtime.check", _data(node.id), _kernel_call(node.call), **options)
            yield from _lay_out(call, depth)
        case ir.Result():
            result = _call("Result", _data(node.status), _value(node.value), _value(node.message))
            yield from _lay_out(_call("return runtime.finish", result, "OUTPUT_CONTRACT"), depth)
        case ir.Branch():
            yield from _lay_out(_prefixed("if ", _value(node.condition)), depth, ":")
            yield from _block(node.then, depth + 1)
            yield ""
            yield from _block(node.otherwise, depth)


def _task_name(agent: ir.Agent) -> str:
    return f"{agent.variable.upper()}_TASK"


def _tasks(agents: list[ir.Agent]) -> Iterator[str]:
    for index, agent in enumerate(agents):
        calls_after = sum(not isinstance(later, ir.AgentMap) for later in agents[index + 1 :])
        yield ""
        yield from _set(_task_name(agent), _task(agent, calls_after), 0)


def _task(agent: ir.Agent, calls_after: int) -> _Code:
    task = agent.task
    fitting = {"fit": f"fitting.{task.fitting}", "calls_after": str(calls_after)}
    return _call(
        "Task",
        name=_data(agent.id),
        prompt=_data(task.prompt),
        schema=_frozen(task.schema),
        max_output_tokens=str(task.max_output_tokens),
        narrow=f"narrowing.{task.narrowing}" if task.narrowing else "None",
        **(fitting if task.fitting else {}),
    )


def _kernel_call(call: ir.Call) -> _Code:
    return _call(call.function, **{keyword: _value(value) for keyword, value in call.arguments})


def _call(function: str, /, *arguments: _Code, **keywords: _Code) -> _Code:
    named = (_prefixed(f"{keyword}=", code) for keyword, code in keywords.items())
    return _Group(f"{function}(", (*arguments, *named), ")")


def _value(value: ir.Value) -> _Code:
    match value:
        case ir.Literal():
            return _frozen(value.value)
        case ir.Fields():
            return _dictionary((name, _value(each)) for name, each in value.values)
        case ir.Read(certain=True):
            return value.variable + "".join(f"[{step!r}]" for step in value.path)
    return _call("contracts.peek", value.variable, *map(repr, value.path))


def _frozen(text: ir.FrozenJson) -> _Code:
    return _data(json.loads(text))


def _data(value: Json) -> _Code:
    if isinstance(value, dict):
        return _dictionary((key, _data(each)) for key, each in value.items())
    if isinstance(value, list):
        return _Group("[", tuple(map(_data, value)), "]")
    if isinstance(value, str) and len(value) > _LONGEST_STRING:
        return _Group("(", tuple(map(repr, _pieces(value))), ")", "")
    return repr(value)


def _pieces(text: str) -> Iterator[str]:
    """Parts that add up to the text, broken after a line or else after a word."""
    for line in text.splitlines(keepends=True):
        start = 0
        while len(line) - start > _LONGEST_STRING:
            end = line.rfind(" ", start, start + _LONGEST_STRING) + 1 or start + _LONGEST_STRING
            yield line[start:end]
            start = end
        yield line[start:]


def _dictionary(entries: Iterable[tuple[str, _Code]]) -> _Code:
    return _Group("{", tuple(_prefixed(f"{key!r}: ", code) for key, code in entries), "}")


def _prefixed(prefix: str, code: _Code) -> _Code:
    if isinstance(code, str):
        return prefix + code
    return _Group(prefix + code.opening, code.parts, code.closing, code.separator)


def _set(name: str, code: _Code, depth: int) -> Iterator[str]:
    return _lay_out(_prefixed(f"{name} = ", code), depth)


def _lay_out(code: _Code, depth: int, ending: str = "") -> Iterator[str]:
    margin = _INDENT * depth
    line = f"{margin}{code}{ending}"
    if isinstance(code, str) or len(line) <= _WIDTH:
        yield line
        return
    yield margin + code.opening
    for part in code.parts:
        yield from _lay_out(part, depth + 1, code.separator)
    yield margin + code.closing + ending
