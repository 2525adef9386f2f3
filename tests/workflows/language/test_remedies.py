"""A remedy is tried: the spec that does what it says must be sound."""

import pytest

from tests.workflows.specs import (
    agent,
    agent_map,
    branch,
    check,
    diagnose,
    given,
    item,
    literal,
    of,
    result,
    run,
    spec,
    transform,
)
from watchbill.workflows.kernel.schemas import TEXT, array, record

SHORT = {**TEXT, "maxLength": 2}
PEOPLE = record({"few": {**array(record({}, {"name": TEXT})), "maxItems": 3}})
YES, NO = result(id="yes"), result(id="no")


def contract(schema):
    return spec(inputContract=record({"text": schema}))


def answer(schema):
    return spec(agent(), result(), schema=record({"a": schema}))


def over_people(value, people=PEOPLE):
    return spec(agent_map(inputs={"x": value}), result(), inputContract=people)


def sorting(schema):
    rows = transform("gather_answers", "rows", answers=of("each"))
    order = transform("stable_sort", rows=of("rows", "rows"), by=literal("a"))
    return spec(agent_map(), rows, order, result(), schema=schema)


def passing(id):
    return check("is_true", id, value=literal(True))


TRIALS = [
    (contract({**TEXT, "maxLenght": 2}), "Did you mean 'maxLength'", contract(SHORT)),
    (contract({**TEXT, "MAX_LENGTH": 2}), "Did you mean 'maxLength'", contract(SHORT)),
    (contract({"name": TEXT}), "under properties", contract({"properties": {"name": TEXT}})),
    (contract({**TEXT, "nullable": True}), '"null"', contract({"type": ["string", "null"]})),
    (answer({**TEXT, "enmu": ["a"]}), "Did you mean 'enum'", answer({**TEXT, "enum": ["a"]})),
    (answer({**TEXT, "maxLenght": 2}), "Remove it", answer(TEXT)),
    (answer(SHORT), "Remove it", answer({**TEXT, "description": "Two letters at most."})),
    (over_people(item("name")), "End the path before this", over_people(item())),
    (
        spec(result(given("note"))),
        "assert `present`",
        spec(check("present", value=given("note")), result(given("note"))),
    ),
    (sorting(record({}, {"a": TEXT})), "under `required`", sorting(record({"a": TEXT}))),
    (
        spec(agent_map(over=given("many"), maxItems=9), result()),
        "Set it to 9",
        spec(agent_map(over=given("many"), maxItems=9), result(), limits={"maxAgentCalls": 9}),
    ),
    (
        spec(agent(), agent_map(over=given("many"), maxItems=1000), result()),
        "Lower the maxItems",
        spec(agent(), agent_map(over=given("many"), maxItems=3), result()),
    ),
    (
        spec(agent_map(over=given("many")), result()),
        "give this node maxItems",
        spec(agent_map(over=given("many"), maxItems=3), result()),
    ),
    (
        spec(branch([YES], [NO]), passing("c"), result()),
        "Copies need new ids",
        spec(branch([passing("c1"), YES], [passing("c2"), NO])),
    ),
    (
        spec(branch([agent(), YES], [result(of("ask"))])),
        "before the branch",
        spec(agent(), branch([YES], [result(of("ask"))])),
    ),
    (spec(result(of("ask"))), "Add one", spec(agent(), result(of("ask")))),
    (spec(agent(), result(of("aks"))), "Did you mean 'ask'", spec(agent(), result(of("ask")))),
    (spec(result(given("txet"))), "Did you mean 'text'", spec(result(given("text")))),
    (spec(result(given("text", "a"))), "the path", spec(result(given("text")))),
    (spec(result(item())), "Refer to the input", spec(result(given("text")))),
    (spec(passing("c"), result(of("c"))), "Refer to an agent", spec(agent(), result(of("ask")))),
    (spec(agent(), agent(), result()), "Rename one", spec(agent(), agent("b"), result())),
    (spec(agent()), "End it with a result", spec(agent(), result())),
    (spec(agent(prompt="Say hi."), result()), "name its key", spec(agent(), result())),
    (spec(agent(), result(1)), '{"literal": ...}', spec(agent(), result(literal(1)))),
    (spec(version="1.0"), '"1.0.0"', spec(version="1.0.0")),
    (spec(defaults={"text": 1}), "fit inputContract", spec(defaults={"text": "1"})),
    (spec(defaults={"nite": "a"}), "Did you mean 'note'", spec(defaults={"note": "a"})),
    (spec(inputContract={}), '"type": "object"', spec(inputContract=record({"a": TEXT}))),
    (answer({}), "an enum or a const", answer({"enum": ["a"]})),
    (answer({"type": ["string", "null"]}), "Give one type", answer(TEXT)),
    (
        spec(agent(), result(), schema=array(TEXT)),
        "with a list or a text as one of its properties",
        answer(array(TEXT)),
    ),
    (
        contract({**TEXT, "pattern": "^(?!x)"}),
        '"not" can exclude',
        contract({**TEXT, "not": {"pattern": "^x"}}),
    ),
    (
        contract({"$ref": "text.json"}),
        "under $defs",
        spec(inputContract={**record({"text": {"$ref": "#/$defs/t"}}), "$defs": {"t": TEXT}}),
    ),
    (
        contract({"type": "array", "additionalItems": TEXT}),
        "with prefixItems",
        contract({"type": "array", "prefixItems": [TEXT], "items": TEXT}),
    ),
    (
        spec(branch([branch([YES], [NO], "inner")], [result()])),
        "use an assert",
        spec(branch([passing("c"), YES], [result()])),
    ),
    (
        spec(result(given("note"))),
        "through `or_default`",
        spec(transform("or_default", value=given("note"), default=literal("")), result(of("t"))),
    ),
    (
        spec(agent(fit="read_in_parts"), result(), limits={"maxAgentCalls": 15}),
        "remove `fit`",
        spec(agent(), result()),
    ),
    (
        spec(result(), outputContract=TEXT),
        "outputContract agree",
        spec(result(literal("a")), outputContract=TEXT),
    ),
]


@pytest.mark.parametrize(("faulty", "remedy", "fixed"), TRIALS, ids=[each[1] for each in TRIALS])
def test_following_a_remedy_gives_a_sound_spec(faulty, remedy, fixed):
    (diagnostic,) = diagnose(faulty)

    assert remedy in diagnostic.remedy
    assert diagnose(fixed) == ()


def test_the_output_contract_enforces_what_an_answers_schema_cannot():
    limited = spec(agent(), result(of("ask")), outputContract=record({"a": SHORT}))

    assert "the limit is 2" in run(limited).message


def test_annotations_and_a_field_named_like_a_keyword_are_no_fault():
    noted = {"title": "T", "x-editor": 1, "default": {"maxLenght": 1}, "properties": {"typ": TEXT}}

    assert diagnose(contract(noted)) == ()
