"""From the IR to the body of an async function, which is what the engine takes for a script.

A script can import nothing, so the kernel's modules are written into it. Every name in it is the
compiler's or the catalog's, and an author's text gets in only as JSON.

The script is given inputs that are checked and normalised already. The plugin does that with a
module of its own, before it starts the engine.
"""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files

from watchbill.workflows.kernel.contracts import Json
from watchbill.workflows.language import ir
from watchbill.workflows.language.scopes import INPUTS, ITEM

_FOR_INPUTS = ("text", "patterns", "contracts", "materials")
_MODULES = (
    *_FOR_INPUTS,
    *("tokens", "quotes", "sentences", "search", "transforms", "checks"),
    *("fitting", "coverage", "runtime", "evidence"),
)
"""Each comes after those that it imports."""
_IMPORT = re.compile(r'^import (\{[^}]+\}) from "\./(\w+)\.mjs";$', re.MULTILINE)
_EXPORT = re.compile(r"^export (?=(?:const|class|(?:async )?function\*?) (\w+))", re.MULTILINE)
_INDENT = "  "


def emit(program: ir.Program) -> str:
    settings = {
        "maxCalls": _data(program.max_calls),
        "takesMaterials": _data("split_materials" in program.functions),
    }
    lines = [
        "// Compiled by Watchbill from the spec.json beside it. Its own steps are at the end.",
        "",
        linked_kernel(),
        f"const OUTPUT_CONTRACT = {_frozen(program.output_contract)};",
        *_tasks(program.agents),
        "",
        f"async function run(runtime, {INPUTS}) {{",
        *_block(program.steps, _INDENT),
        "}",
        "",
        f"const program = {_options(run='run', **settings)};",
        "return kernel.runtime.execute(program, args, agent);",
    ]
    return "\n".join(lines) + "\n"


def emit_inputs(program: ir.Program) -> str:
    """A module whose `normalise` gives the script's inputs, or throws an error with a `failure`."""
    lines = [
        "// Compiled by Watchbill from the spec.json beside it. Its own rules are at the end.",
        "",
        linked_kernel(_FOR_INPUTS),
        f"const DEFAULTS = {_frozen(program.defaults)};",
        f"const INPUT_CONTRACT = {_frozen(program.input_contract)};",
        "",
        f"export function normalise({INPUTS}) {{",
        f"  {INPUTS} = kernel.contracts.admit({INPUTS}, INPUT_CONTRACT, DEFAULTS);",
        *(f"  {INPUTS} = {_kernel_call(call)};" for call in program.normalisers),
        f"  return {INPUTS};",
        "}",
    ]
    return "\n".join(lines) + "\n"


@cache
def linked_kernel(modules: tuple[str, ...] = _MODULES) -> str:
    """Statements that define `kernel`, which has each module's exports under its name."""
    parts = ["const kernel = {};\n"]
    for name in modules:
        source = files(__package__).joinpath("kernel", f"{name}.mjs").read_text("utf-8")
        body = _EXPORT.sub("", _IMPORT.sub(r"const \1 = kernel.\2;", source))
        exported = ", ".join(_EXPORT.findall(source))
        parts.append(f"kernel.{name} = (() => {{\n{body}\nreturn {{ {exported} }};\n}})();\n")
    return "\n".join(parts)


def _block(block: ir.Block, margin: str) -> Iterator[str]:
    for node in block:
        yield f"{margin}// {json.dumps(node.id)}"  # In ASCII, since U+2028 would end a comment.
        if isinstance(node, ir.Branch):
            yield f"{margin}if ({_value(node.condition)}) {{"
            yield from _block(node.then, margin + _INDENT)
            yield f"{margin}}}"
            yield from _block(node.otherwise, margin)
        else:
            yield f"{margin}{_statement(node)};"


def _statement(node: ir.Agent | ir.Transform | ir.Assert | ir.Result) -> str:
    match node:
        case ir.AgentMap():
            limits = _options(bound=_data(node.bound), batchSize=_data(node.batch_size))
            each = f"{_value(node.over)}, ({ITEM}) => ({_value(node.inputs)}), {limits}"
            return f"const {node.variable} = await runtime.agentMap({_task_name(node)}, {each})"
        case ir.Agent():
            call = f"runtime.agent({_task_name(node)}, {_value(node.inputs)})"
            return f"const {node.variable} = await {call}"
        case ir.Transform():
            return f"const {node.variable} = {_kernel_call(node.call)}"
        case ir.Assert():
            if_not = f"{_data(node.status)}, {_data(node.message)}"
            return f"runtime.check({_data(node.id)}, {_kernel_call(node.call)}, {if_not})"
        case ir.Result():
            result = f"{_data(node.status)}, {_value(node.value)}, {_value(node.message)}"
            return f"return runtime.finish({result}, OUTPUT_CONTRACT)"


def _task_name(agent: ir.Agent) -> str:
    return f"{agent.variable.upper()}_TASK"


def _tasks(agents: list[ir.Agent]) -> Iterator[str]:
    for index, agent in enumerate(agents):
        task = agent.task
        options = _options(
            name=_data(agent.id),
            prompt=_data(task.prompt),
            schema=_frozen(task.schema),
            fit=f"kernel.fitting.{task.fitting}" if task.fitting else "null",
            callsAfter=_data(sum(not isinstance(a, ir.AgentMap) for a in agents[index + 1 :])),
        )
        yield f"const {_task_name(agent)} = {options};"


def _kernel_call(call: ir.Call) -> str:
    arguments = {keyword: _value(value) for keyword, value in call.arguments}
    return f"kernel.{call.function}({_options(**arguments)})"


def _value(value: ir.Value) -> str:
    match value:
        case ir.Literal():
            return _frozen(value.value)
        case ir.Fields():
            # A key in brackets is only a key, even if it is __proto__.
            return _object((f"[{_data(name)}]", _value(each)) for name, each in value.values)
        case ir.Read(certain=True):
            return value.variable + "".join(f"[{_data(step)}]" for step in value.path)
    return f"kernel.contracts.peek({', '.join([value.variable, *map(_data, value.path)])})"


def _options(**entries: str) -> str:
    return _object(entries.items())


def _object(entries: Iterable[tuple[str, str]]) -> str:
    return "{ " + ", ".join(f"{key}: {code}" for key, code in entries) + " }"


def _frozen(text: ir.FrozenJson) -> str:
    return f"JSON.parse({_data(text)})" if '"__proto__"' in text else text


def _data(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False)
