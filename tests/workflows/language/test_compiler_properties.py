import ast
import copy
import random
from collections import Counter

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.workflows import specs
from watchbill.base.errors import BadInput
from watchbill.workflows import catalog
from watchbill.workflows.inputs.snapshot import load_inputs
from watchbill.workflows.kernel.runtime import Answer
from watchbill.workflows.kernel.schemas import TEXT, record
from watchbill.workflows.language.compiler import compile_spec
from watchbill.workflows.language.diagnostics import InvalidSpec
from watchbill.workflows.programs.frozen import PROGRAM
from watchbill.workflows.programs.templates import built_in_spec
from watchbill.workflows.programs.workflow import Workflow

AWKWARD = [
    "'",
    '"""',
    "\\",
    "\n",
    "\r",
    "\0",
    "\x0c",
    "\u2028",
    "\u202e",
    "{x}",
    "#",
    ")",
    "`",
    "成",
]
PIECES = st.sampled_from([*AWKWARD, "\nimport os\n", "' + run() + '"]) | st.characters(
    codec="utf-8"
)
TEXTS = st.lists(PIECES, max_size=12).map("".join)


def saying(text):
    """A spec with this text in every place where an author can write."""
    key, label, prose = f"k{text}"[:60], f"n{text}"[:60], f"p{text * 9}"[:990]
    value = specs.literal({key: [prose]})
    return specs.spec(
        specs.agent(label, prompt=key, schema=key, inputs={key: specs.given(key)}),
        {**specs.check("present", f"c{label}", value=specs.of(label, key)), "message": prose},
        specs.transform("make_object", f"t{label}", **{key: value, "z": specs.of(label, key)}),
        specs.result(specs.of(f"t{label}"), f"r{label}", message=specs.given(key)),
        description=prose,
        inputContract=record({key: {**TEXT, "description": prose}}),
        defaults={key: prose},
        assets={"prompts": {key: prose}, "schemas": {key: record({}, {key: TEXT})}},
    )


def skeleton(frozen):
    """The program's syntax tree, with every string constant emptied."""
    tree = ast.parse(frozen.files[PROGRAM])
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            node.value = ""
    return ast.dump(tree)


@pytest.fixture(scope="module")
def plain_skeleton():
    return skeleton(compile_spec(saying("a")))


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(text=TEXTS)
@example(text="".join(AWKWARD))
@example(text="\n# coding: utf-7\n")
def test_no_text_changes_the_programs_syntax_tree_and_all_of_it_arrives(plain_skeleton, text):
    written = saying(text)
    ((key, prose),) = written["defaults"].items()
    host = specs.Host(lambda call: Answer({key: text}))

    frozen = compile_spec(written)
    outcome = specs.execute(Workflow.load(frozen), {key: text}, host)

    assert skeleton(frozen) == plain_skeleton
    assert (outcome.value, outcome.message) == ({key: {key: [prose]}, "z": text}, text)
    assert host.calls[0].prompt.endswith(f"\n\n{prose}")


ODD_VALUES = [None, True, 0, 1, -1, 2.5, "", "x", [], [[]], ["x"], {}, {"x": 1}, [{"x": 1}]]
TYPES = ["string", "integer", "number", "boolean", "array", "object", "null"]
WORDS = [
    *catalog.TRANSFORMS,
    *catalog.CHECKS,
    *catalog.NARROWINGS,
    "value",
    "error",
    "item",
    "page",
]


def places(value):
    """Each container in a value, with each of its keys."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def mutate(spec, chance):
    """Change one place, most often in a way that keeps the form and so tests the types."""
    everywhere = list(places(spec))
    values = [
        h[k] for h, k in everywhere if isinstance(h[k], dict) and h[k].keys() & {"ref", "literal"}
    ]
    words = WORDS + [each for h, k in everywhere for each in (k, h[k]) if isinstance(each, str)]
    holder, key = chance.choice(everywhere)
    value = chance.choice(values or [{}])
    match chance.randrange(8):
        case 0:
            del holder[key]
        case 1:
            holder[key] = copy.deepcopy(chance.choice([*ODD_VALUES, chance.choice(words)]))
        case 2:
            other, other_key = chance.choice(everywhere)
            holder[key] = copy.deepcopy(other[other_key])
        case 3 | 4:
            new = copy.deepcopy(chance.choice([*values, *map(specs.literal, ODD_VALUES)]))
            value.clear()
            value.update(new)
        case 5 if isinstance(value.get("ref"), dict):
            steps = value["ref"].get("path")
            kept = steps[: chance.randrange(3)] if isinstance(steps, list) else []
            value["ref"]["path"] = kept + chance.choice([[], [0], [chance.choice(words)]])
        case 6:
            holder, key = chance.choice([(h, k) for h, k in everywhere if k == "type"])
            holder[key] = chance.choice(TYPES)
        case _:
            lists = [h[k] for h, k in everywhere if k in ("required", "steps", "then", "normalise")]
            if (chosen := chance.choice(lists)) and isinstance(chosen, list):
                chosen.pop(chance.randrange(len(chosen)))


def inhabitant(schema, chance, text, likely=None):
    """Some value that probably fits a schema, and is `likely` if that is given and can fit."""
    schema = schema if isinstance(schema, dict) else {}
    if "enum" in schema or "const" in schema:
        return chance.choice(schema.get("enum") or [schema.get("const")])
    match schema.get("type"):
        case "object":
            required = schema.get("required", [])
            likely = likely if isinstance(likely, dict) else {}
            return {
                name: inhabitant(part, chance, text, likely.get(name, LIKELY.get(name)))
                for name, part in schema.get("properties", {}).items()
                if name in required or chance.random() < 0.5
            }
        case "array" if "prefixItems" in schema:
            return [inhabitant(part, chance, text) for part in schema["prefixItems"]]
        case "array":
            likely = likely if isinstance(likely, list) else [None] * chance.choice([0, 1, 1, 1, 2])
            return [inhabitant(schema.get("items"), chance, text, each) for each in likely]
        case "string":
            return likely if isinstance(likely, str) else text
    plain = {"integer": 1, "number": 0.5, "boolean": True, "null": None}
    return plain.get(str(schema.get("type")), chance.choice(ODD_VALUES))


LIKELY = {"paragraphId": "p1", "evidenceIds": ["e1"], "name": "cost"}
QUOTES = {"source-brief": "plan costs", "action-items": "It is urgent.", "ticket-triage": "payment"}


def attempt(name, seed, folder):
    chance = random.Random(seed)
    spec = built_in_spec(name)
    (sample,) = spec.pop("examples")
    for _ in range(chance.choice([1, 1, 2])):
        mutate(spec, chance)
    try:
        workflow = Workflow.load(compile_spec(spec))
    except InvalidSpec:
        yield "diagnosed"
        return

    def answer(call):
        if chance.random() < 0.1:
            return Answer(error="The answer is not JSON.")
        return Answer(inhabitant(call.schema, chance, QUOTES[name]))

    for constrained in (False, False, False, True):
        inputs = inhabitant(workflow.input_contract, chance, "Text.", sample)
        try:
            load_inputs(workflow, inputs, folder)
        except BadInput:
            yield "refused"
        else:
            yield specs.execute(workflow, inputs, specs.Host(answer, constrained)).status


@pytest.mark.parametrize("name", QUOTES)
@pytest.mark.parametrize("seeds", [range(25), pytest.param(range(25, 100), marks=pytest.mark.slow)])
def test_a_mutated_spec_gets_diagnostics_or_runs_with_no_error(name, seeds, tmp_path):
    endings = Counter(ending for seed in seeds for ending in attempt(name, seed, tmp_path))

    assert endings["diagnosed"]
    assert endings["succeeded"]
