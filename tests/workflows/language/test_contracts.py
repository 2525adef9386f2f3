"""A model may write a contract, so none may keep validation busy."""

import pytest

from tests.workflows.specs import diagnose, spec
from watchbill.workflows.kernel.contracts import violations
from watchbill.workflows.language.contracts import DIALECT

SLOW = "^(a+)+$"
BAIT = "a" * 60 + "!"


def with_input(schema, *examples, **root):
    contract = {"type": "object", "properties": {"x": schema}, **root}
    return spec(inputContract=contract, examples=[{"x": each} for each in examples])


def places(written):
    return [(each.code, each.path) for each in diagnose(written)]


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"pattern": SLOW}, "aa", BAIT),
        ({"propertyNames": {"pattern": SLOW}}, {"aa": 1}, {BAIT: 1}),
        ({"patternProperties": {SLOW: False}}, {BAIT: 1}, {"aa": 1}),
        ({"patternProperties": {SLOW: {}}, "additionalProperties": False}, {"aa": 1}, {BAIT: 1}),
        ({"$schema": DIALECT, "pattern": SLOW, "items": {"$ref": "#"}}, ["aa"], [BAIT]),
        ({"pattern": r"^[\u4e00-\u9fff]\p{L}$"}, "成é", "成1"),
        ({"pattern": r"^\d+$"}, "12", "12\n"),
        ({"pattern": r"\S"}, "成", "\u3000\u00a0"),
        ({"pattern": r"^[^\s\]]+$"}, "a[b", "a\u3000b"),
    ],
)
def test_a_pattern_is_enforced_without_backtracking(schema, good, bad):
    assert violations(schema, good) == []
    assert len(violations(schema, bad)) == 1


def test_examples_and_defaults_are_checked_in_the_same_way():
    written = with_input({"pattern": SLOW}, BAIT) | {"defaults": {"x": BAIT}}

    assert {code for code, _ in places(written)} == {"INVALID_DEFAULT", "INVALID_EXAMPLE"}


@pytest.mark.parametrize(
    "schema",
    [
        {"pattern": "(?!a)"},
        {"pattern": "("},
        {"patternProperties": {r"(a)\1": {}}},
        {"patternProperties": {"a": {}}, "unevaluatedProperties": False},
        {"$schema": DIALECT},
    ],
)
def test_what_would_need_pythons_engine_is_a_diagnostic(schema):
    ((code, path),) = places(with_input(schema))

    assert (code, path[:4]) == (
        "INVALID_SCHEMA",
        ("inputContract", "properties", "x", next(iter(schema))),
    )


def test_references_that_double_at_each_level_are_cut_short():
    again = {"items": {"$ref": "#/properties/x"}}
    deep = []
    for _ in range(25):
        deep = [deep]

    (found,) = diagnose(with_input({"allOf": [again, again]}, [[[]]], deep))

    assert found.path == ("examples", 1)
    assert "checks multiply" in found.message


def test_a_contract_has_at_most_a_hundred_patterns():
    patterns = [{"pattern": f"a{number}"} for number in range(101)]

    assert places(with_input({"anyOf": patterns[:100]})) == []
    assert [code for code, _ in places(with_input({"anyOf": patterns}))] == ["INVALID_SCHEMA"]


def test_unique_items_are_told_apart_as_json_and_without_comparing_every_pair():
    unique = {"uniqueItems": True}

    assert not violations(unique, [1, True, "1", [1], [True], {}, [], None])
    assert violations(unique, [{"a": 1, "b": [2]}, {"b": [2.0], "a": 1}])
    assert not violations(unique, [{"a": number} for number in range(20_000)])


def test_a_value_over_a_limit_is_refused_with_its_size():
    lines = violations({"maxItems": 1, "items": {"maxLength": 2000}}, ["", "成" * 2001])

    assert lines == [
        "It has 2 items; the limit is 1",
        "1: It has 2,001 characters; the limit is 2,000",
    ]
