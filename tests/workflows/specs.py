"""Short ways to write specs, and a way to run one with no model."""

import asyncio

from watchbill.workflows.kernel.runtime import Answer
from watchbill.workflows.kernel.schemas import TEXT, array, record
from watchbill.workflows.language.compiler import compile_spec
from watchbill.workflows.language.diagnostics import InvalidSpec
from watchbill.workflows.programs.workflow import Workflow


def literal(value):
    return {"literal": value}


def given(*path):
    return {"ref": {"scope": "input", "path": list(path)}}


def item(*path):
    return {"ref": {"scope": "item", "path": list(path)}}


def of(node, *path):
    return {"ref": {"scope": "node", "node": node, "path": list(path)}}


def agent(id="ask", **keys):
    return {"id": id, "type": "agent", "prompt": "p", "schema": "s", **keys}


def agent_map(id="each", **keys):
    return agent(id, type="agent_map", **{"over": given("few"), **keys})


def transform(use, id="t", **arguments):
    return {"id": id, "type": "transform", "use": use, "with": arguments}


def check(use, id="c", **arguments):
    return {"id": id, "type": "assert", "use": use, "with": arguments}


def branch(then, otherwise, id="fork", condition=None):
    condition = condition or literal(True)
    return {"id": id, "type": "branch", "if": condition, "then": then, "else": otherwise}


def result(value=None, id="end", **keys):
    return {"id": id, "type": "result", "status": "succeeded", "value": value or literal(1), **keys}


def spec(*steps, schema=None, **changes):
    inputs = record(
        {"text": TEXT, "few": {**array(TEXT), "maxItems": 3}, "many": array(TEXT)},
        {"note": TEXT, "who": record({"name": TEXT})},
    )
    return {
        "id": "sample",
        "version": "1.0.0",
        "description": "A sample.",
        "limits": {"maxAgentCalls": 4},
        "inputContract": inputs,
        "outputContract": {},
        "assets": {"prompts": {"p": "Answer."}, "schemas": {"s": schema or record({"a": TEXT})}},
        "steps": list(steps) or [result()],
        **changes,
    }


def diagnose(written, secrets=None):
    try:
        compile_spec(written, secrets=secrets)
    except InvalidSpec as error:
        return error.diagnostics
    return ()


class Host:
    """Answers each call by a function of it."""

    cancelled = False

    def __init__(self, answer=None, constrains_decoding=False):
        self.calls = []
        self.constrains_decoding = constrains_decoding
        self._answer = answer or (lambda call: Answer({"a": call.label}))

    def expect(self, parts, calls):
        self.expected = calls

    async def ask(self, call):
        self.calls.append(call)
        return self._answer(call)


def execute(workflow, inputs, host):
    runtime = workflow.runtime(host, workflow.max_calls)
    return asyncio.run(runtime.execute(workflow.program, workflow.normalise(inputs)))


def run(written, host=None, **inputs):
    workflow = Workflow.load(compile_spec(written))
    return execute(workflow, {"text": "Hi.", "few": [], "many": [], **inputs}, host or Host())
