import json

import pytest

from tests.workflows.specs import (
    Host,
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
from watchbill.workflows.kernel.runtime import Answer
from watchbill.workflows.kernel.schemas import TEXT, array, record
from watchbill.workflows.language.compiler import compile_spec
from watchbill.workflows.programs.workflow import Workflow

A, B, C = ({"k": "b", "n": 2}, {"k": "a", "n": 1}, {"k": "b", "n": 1.5})


@pytest.mark.parametrize(
    ("use", "arguments", "value"),
    [
        ("make_object", {"class": 1, "a b": None}, {"class": 1, "a b": None}),
        ("select_fields", {"rows": [A, B], "fields": ["n"]}, [{"n": 2}, {"n": 1}]),
        ("stable_sort", {"rows": [A, B, C], "by": "k"}, [B, A, C]),
        ("stable_sort", {"rows": [A, B, C], "by": "k", "descending": True}, [A, C, B]),
        ("stable_sort", {"rows": [A, B, C], "by": "n", "order": [1.5]}, [C, A, B]),
        ("filter_rows", {"rows": [A, B, C], "field": "k", "equals": "b"}, [A, C]),
        ("equals", {"left": {"a": [1]}, "right": {"a": [1.0]}}, True),
        ("equals", {"left": [1], "right": [True]}, False),
        ("is_empty", {"value": " \n"}, True),
        ("is_present", {"value": 0}, True),
        ("or_default", {"value": "", "default": "x"}, ""),
        ("or_default", {"value": None, "default": "x"}, "x"),
    ],
)
def test_a_transform_gives_its_value(use, arguments, value):
    step = transform(use, **{name: literal(each) for name, each in arguments.items()})

    assert run(spec(step, result(of("t")))).value == value


@pytest.mark.parametrize(
    ("use", "passing", "failing"),
    [
        ("present", {"value": False}, {"value": None}),
        ("not_empty", {"value": [0]}, {"value": []}),
        ("is_true", {"value": True}, {"value": False}),
        ("quoted", {"quote": "it's 5", "text": "So it’s 5."}, {"quote": "5", "text": "It is -5."}),
    ],
)
def test_a_failed_assert_ends_the_run_with_its_status_and_message(use, passing, failing):
    def outcome(arguments):
        step = check(use, **{name: literal(each) for name, each in arguments.items()})
        return run(spec({**step, "status": "no_good", "message": "Send more."}, result()))

    assert outcome(passing).status == "succeeded"
    assert (outcome(failing).status, outcome(failing).message[:10]) == ("no_good", "Send more.")


def test_an_optional_field_is_read_after_any_of_its_checks_or_with_a_default():
    name = given("who", "name")
    asserted = spec(check("present", value=given("who")), result(name))
    defaulted = spec(transform("or_default", value=name, default=literal("?")), result(of("t")))
    branched = spec(
        transform("is_present", value=name),
        branch([result(name)], [result(literal("?"), "no")], condition=of("t")),
    )

    for written in (asserted, defaulted, branched):
        assert run(written, who={"name": "Ana"}).value == "Ana"
    assert run(asserted).status == "invalid_output"
    assert (run(defaulted).value, run(branched).value) == ("?", "?")
    assert run(spec(result(given("note")), defaults={"note": "none"})).value == "none"


def test_types_follow_a_contracts_references_and_alternatives():
    node = record({"name": TEXT}, {"child": {"$ref": "#/$defs/node"}})
    tree = {"anyOf": [{"$ref": "#/$defs/node"}, record({"name": TEXT, "age": TEXT})]}
    inputs = {**record({"tree": tree}), "$defs": {"node": node}}

    def codes(*path):
        step = check("not_empty", value=given("tree", *path))
        return [each.code for each in diagnose(spec(step, result(), inputContract=inputs))]

    assert (codes("name"), codes("age"), codes()) == ([], ["UNCHECKED_OPTIONAL"], ["TYPE_MISMATCH"])


def test_a_map_keeps_each_item_and_failure_in_its_place():
    host = Host(lambda call: Answer(error="Down.") if '"y"' in call.prompt else Answer({"a": "ok"}))
    steps = [agent_map(inputs={"x": item()}), transform("gather_answers", answers=of("each"))]

    outcome = run(spec(*steps, result(of("t"))), host, few=["x", "y", "z"])

    assert outcome.value == {
        "rows": [{"a": "ok", "item": "x"}, {"a": "ok", "item": "z"}],
        "failed": [{"position": 2, "item": "y", "reason": "Down."}],
    }
    assert host.calls[0].prompt == 'x: "x"\n\nAnswer.'


def test_a_map_over_its_bound_makes_no_call_and_cuts_nothing_short():
    host = Host()

    outcome = run(spec(agent_map(over=given("many"), maxItems=2), result()), host, many=["a"] * 3)

    assert (outcome.status, host.calls) == ("too_many_items", [])


def test_the_worst_case_is_the_sum_with_each_map_at_its_bound_and_the_larger_branch():
    fork = branch([agent("a"), agent("b"), result()], [agent_map(), result(id="no")])

    assert Workflow.load(compile_spec(spec(agent(), fork))).max_calls == 4


def test_a_value_that_breaks_the_output_contract_is_no_success():
    written = spec(result(given("text")), outputContract={**TEXT, "maxLength": 2})

    assert run(written, text="ab").status == "succeeded"
    assert run(written, text="abc").status == "invalid_output"


def test_a_model_is_shown_fields_in_the_order_of_required():
    host = Host()
    schema = record({"z": TEXT, "b": TEXT}, {"a": TEXT})

    run(spec(agent(), result(), schema=schema), host)

    assert list(host.calls[0].schema["properties"]) == ["z", "b", "a"]


def test_key_order_spelling_of_numbers_and_an_editors_schema_are_no_part_of_a_spec():
    written = spec(agent(inputs={"b": literal(1), "a": given("text")}), result())
    reordered = json.loads(
        json.dumps({**written, "$schema": "workflow.schema.json"}),
        object_pairs_hook=lambda pairs: dict(reversed(pairs)),
        parse_int=float,
    )

    assert compile_spec(reordered) == compile_spec(written)


@pytest.mark.parametrize("use", [[], [agent(inputs={"x": of("t")})]])
def test_a_value_that_is_held_many_times_over_is_never_written_out(use):
    many = transform("make_object", **{str(n): given("text") for n in range(40)})
    host = Host()

    outcome = run(spec(many, *use, result(of("t"))), host, text="x" * 1_000_000)

    assert (outcome.status, host.calls) == ("too_large", [])


def test_narrowing_holds_a_quote_to_the_sources_sentences_and_bounds_the_rest():
    host = Host(lambda call: Answer({"found": []}), constrains_decoding=True)
    schema = record({"found": array(record({"quote": TEXT, "why": TEXT}))})
    step = agent(inputs={"text": given("text")}, narrow="quote_sentences")

    run(spec(step, result(), schema=schema), host, text="One runs\non. Two.\n\nThree")

    found = host.calls[0].schema["properties"]["found"]
    assert found["items"]["properties"]["quote"] == {"enum": ["One runs on.", "Two.", "Three"]}
    assert (found["maxItems"], found["items"]["properties"]["why"]["maxLength"]) == (5, 300)
