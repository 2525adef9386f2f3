"""Python and DSH's engine give the same results, and what would differ is refused."""

import asyncio
import json
from importlib import import_module

import pytest

from tests.forge.cases import CALLS, CONTRACTS, RUNS
from tests.forge.dsh_owner import use
from tests.workflows.specs import Host, agent, result, spec
from watchbill.forge.bundle import with_bundle
from watchbill.forge.starters import from_template
from watchbill.workflows import catalog
from watchbill.workflows.dsh.emit import linked_kernel
from watchbill.workflows.kernel.contracts import violations
from watchbill.workflows.kernel.runtime import Answer
from watchbill.workflows.kernel.schemas import record
from watchbill.workflows.language.compiler import compile_spec
from watchbill.workflows.language.diagnostics import InvalidSpec
from watchbill.workflows.programs.templates import BUILT_IN
from watchbill.workflows.programs.workflow import Workflow
from watchbill.workflows.running.coverage import WatchedRuntime

NO_ANSWER = "The model gave no answer that fits the schema."

# A script for the engine. Each case's own script runs in it, with the case's answers for a model.
TABLE = """
const { calls, contracts, runs } = JSON.parse(%s);
const scripts = [%s];
const value = {
  calls: calls.map(([name, given]) => name.split(".").reduce((at, key) => at[key], kernel)(given)),
  contracts: contracts.map((each) => kernel.contracts.violations(...each).length === 0),
  runs: [],
};
for (const [at, [inputs, answers]] of runs.entries()) {
  const asked = [];
  async function model(prompt, { label, schema }) {
    return answers[asked.push([label, prompt, schema]) - 1];
  }
  value.runs.push({ ...(await scripts[at](inputs, model)), asked });
}
return { result: { status: "succeeded", value }, checks: [] };
"""
BOTH_PARTS = """async (given, agent) => {
  let args;
  try {
    args = (() => { %s; return normalise(given); })();
  } catch ({ failure }) {
    return { failure, checks: [] };
  }
  %s
}"""
ADMIT_ALL = b"export const normalise = (inputs) => inputs;"


def parts_of(bundle):
    inputs = bundle["inputs.mjs"].decode().replace("export function", "function")
    return inputs, bundle["workflow.js"].decode()


def called(name, arguments):
    module, function = name.split(".")
    found = getattr(import_module(f"watchbill.workflows.kernel.{module}"), function)(**arguments)
    return json.loads(json.dumps(found))


def ran(frozen, given, answers):
    """A run in Python, in the form of a script's value."""
    workflow, left = Workflow.load(frozen), iter(answers)
    host = Host(lambda _: Answer(a) if (a := next(left)) else Answer(None, NO_ANSWER, False))
    runtime = workflow.runtime(host, workflow.max_calls)
    watched = WatchedRuntime(runtime)
    try:
        inputs = workflow.normalise(given)
        ended = asyncio.run(runtime.execute(lambda _, i: workflow.program(watched, i), inputs))
        coverage = watched.coverage(inputs["materials"] if workflow.takes_materials else [])
        value = {"result": vars(ended), "coverage": coverage.model_dump(exclude={"abridged"})}
    except Exception as error:
        value = {"failure": {"code": getattr(error, "code", error.ending), "message": str(error)}}
    value["checks"] = list(map(vars, runtime.checks))
    value["asked"] = [[each.label, each.prompt, each.schema] for each in host.calls]
    return json.loads(json.dumps(value))


@pytest.mark.hosts
def test_one_table_gives_the_same_results_on_both_targets(new_owner):
    compiled = [with_bundle(compile_spec(written)) for written, *_ in RUNS.values()]
    table = {"calls": CALLS, "contracts": CONTRACTS, "runs": [run[1:3] for run in RUNS.values()]}
    scripts = [BOTH_PARTS % parts_of(each.bundle) for each in compiled]
    script = linked_kernel() + TABLE % (json.dumps(json.dumps(table)), ",".join(scripts))
    carrier = with_bundle(compile_spec(from_template("action-items")))
    owner = new_owner()
    laid_over = {"workflow.js": f"await null;\n{script}".encode(), "inputs.mjs": ADMIT_ALL}
    owner.lay_in(carrier.bundle | laid_over)

    owner.converse(use({}))

    stored = json.loads(next(owner.runs.glob("*/result.json")).read_text())
    assert stored["failure"] is None
    there = stored["value"]
    for case, found in zip(CALLS, there["calls"], strict=True):
        assert found == called(*case), case
    for case, fits in zip(CONTRACTS, there["contracts"], strict=True):
        assert fits == (not violations(*case)), case
    for name, frozen, found in zip(RUNS, compiled, there["runs"], strict=True):
        _, inputs, answers, ending = RUNS[name]
        if failure := found.get("failure"):
            assert failure.pop("remedy")
            failure["message"] = failure["message"].removeprefix("synthesise: ")
        assert (failure["code"] if failure else found["result"]["status"]) == ending, name
        assert found == ran(frozen, inputs, answers), name


def test_the_table_has_every_function_of_the_catalog():
    tabled = json.dumps([[name for name, _ in CALLS], [run[0] for run in RUNS.values()]])
    names = [*catalog.TRANSFORMS, *catalog.CHECKS, *catalog.NORMALISERS, *catalog.FITTINGS]

    assert [name for name in names if f'{name}"' not in tabled] == []


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_template_compiles_for_dsh(name):
    assert with_bundle(compile_spec(from_template(name))).target == "dsh"


@pytest.mark.parametrize(
    ("changes", "place"),
    [
        ({"outputContract": {"unevaluatedItems": False}}, ("unevaluatedItems",)),
        ({"outputContract": {"$defs": {"a": {"$anchor": "a"}}, "$ref": "#a"}}, ("$ref",)),
        *(
            ({"outputContract": {"pattern": pattern}}, ("pattern",))
            for pattern in ("(?i)a", r"a\z", "[[:alpha:]]", r"\p{Han}", r"[\p{Han}]", "a{")
        ),
        ({"schema": record({"a": {"enum": ["x"]}})}, ("a", "enum")),
        ({"schema": record({"a": {"type": "string", "enum": [1]}})}, ("a", "type")),
    ],
)
def test_what_dsh_would_read_another_way_is_refused_where_it_stands(changes, place):
    frozen = compile_spec(spec(agent(), result(), **changes))

    with pytest.raises(InvalidSpec) as refusal:
        with_bundle(frozen)

    assert [each.path[-len(place) :] for each in refusal.value.diagnostics] == [place]
