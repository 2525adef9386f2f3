import datetime
import json
from functools import reduce

import pytest

from tests.support.model_server import say
from watchbill.agents.resolve import check_output_schema
from watchbill.agents.schemas import output_schema
from watchbill.base.errors import BadInput
from watchbill.workflows.kernel.validator import find_errors

COUNT = {
    "type": "object",
    "properties": {"n": {"type": "integer", "minimum": 1}},
    "required": ["n"],
}
TREE = {"type": "object", "properties": {"n": {"$ref": "#/$defs/n"}}, "$defs": {"n": {}}}
WORDS = {"type": "array", "items": {"type": "string"}}
DOUBLING = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(50)} | {"50": {}}


def mode(request):
    holder = request.get("output_config") or request.get("text", {})
    form = request.get("response_format") or holder.get("format")
    return form and form["type"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"model": "openai:gpt-4o"}, "json_schema"),
        ({"model": "openai:gpt-5.4", "tools": ["read_file"]}, "json_schema"),
        ({"model": "openai:gpt-5.4", "output_schema": TREE}, "json_schema"),
        ({"model": "anthropic:claude-sonnet-5"}, "json_schema"),
        ({"model": "anthropic:claude-sonnet-5", "output_schema": {"type": "object"}}, None),
        ({"model": "deepseek:deepseek-flash"}, "json_object"),
        ({"model": "ollama:qwen3:8b"}, "json_schema"),
        ({"model": "ollama:qwen3:8b", "tools": ["read_file"]}, None),
        ({"model": "ollama:llama3", "output_schema": {"type": "object"}}, "json_object"),
        ({"model": "openai:gpt-4o", "output_schema": COUNT | {"properties": {}}}, "json_object"),
        ({"model": "lab:m"}, "json_schema"),
        ({"model": "lab:m", "provider": {"json_schema": False}}, None),
    ],
)
def test_each_provider_is_asked_in_a_way_that_it_supports(bench, options, expected):
    reply = bench.run(say('{"n":2}'), **{"output_schema": COUNT} | options)
    assert (reply.failure, reply.data, reply.text) == (None, {"n": 2}, '{"n": 2}')
    [request] = bench.server.requests
    assert mode(request) == expected
    assert request.text.count('"type": "object"') == 1
    assert request.tool_names == options.get("tools", [])


def test_json_mode_of_the_responses_api_finds_the_word_that_it_needs_in_the_input(bench):
    bench.run(say("{}"), model="openai:gpt-5.4", output_schema={"type": "object"})
    [request] = bench.server.requests
    assert (mode(request), "JSON" in str(request["input"])) == ("json_object", True)


def test_llama_cpp_gets_the_schema_untouched_at_temperature_zero(bench):
    reply = bench.run(say('["a"]'), model="local:m", output_schema=WORDS)
    [request] = bench.server.requests
    assert request["response_format"]["json_schema"]["schema"] == WORDS
    assert (request["temperature"], reply.data) == (0, ["a"])


def test_a_fenced_list_is_read_from_a_provider_that_only_ensures_objects(bench):
    step = say('```JSON\r\n["好"]\r\n```\n')
    reply = bench.run(step, model="deepseek:deepseek-flash", output_schema=WORDS)
    assert (reply.text, mode(bench.server.requests[0])) == ('["好"]', None)


@pytest.mark.parametrize(
    "text", ["Sure!", '{"n": 0}', "{}", '{"n": 1, "x": NaN}', '{"n": 1, "x": 1e999}', "[" * 3000]
)
def test_a_reply_that_does_not_fit_fails_with_no_repair_call(bench, text):
    reply = bench.run(say(text), output_schema=COUNT)
    assert (reply.failure.code, reply.text, reply.data) == ("invalid-output", text, None)
    assert len(bench.server.requests) == 1


def test_json_that_was_cut_off_is_not_taken_even_if_it_parses(bench):
    reply = bench.run(say("12", finish="length"), output_schema={"type": "integer"})
    assert (reply.failure.code, reply.data) == ("output-cut-off", None)


@pytest.mark.parametrize(
    ("pattern", "text", "fits"),
    [
        ("^(a+)+$", "a" * 100 + "!", False),
        (r"^([\u4e00-\u9fff]+)+$", "好" * 100 + "!", False),
        (r"^[\u4e00-\u9fff]$", "好", True),
        ("^(?!no)", "yes", True),
        ("^(?!no)", "no", False),
    ],
)
def test_patterns_are_checked_without_backtracking_for_ever(bench, pattern, text, fits):
    reply = bench.run(say(f'"{text}"'), output_schema={"type": "string", "pattern": pattern})
    assert (reply.failure and reply.failure.code) == (None if fits else "invalid-output")


@pytest.mark.parametrize(
    "schema",
    [
        {"propertyNames": {"pattern": "^(?=a)(a+)+$"}},
        {"patternProperties": {"^(a+)+$": {}}, "unevaluatedProperties": False},
    ],
)
def test_a_check_that_would_take_for_ever_is_ended(bench, monkeypatch, schema):
    monkeypatch.setattr(output_schema, "MAX_CHECK_SECONDS", 0.1)
    reply = bench.run(say(f'{{"{"a" * 100}!": 1}}'), output_schema=schema)
    assert reply.failure.code == "invalid-output"
    assert "took over 0.1 s" in reply.failure.message


@pytest.mark.parametrize(
    ("schema", "text", "fits"),
    [
        ({"pattern": r"^\s$"}, '"\u3000"', True),
        ({"patternProperties": {r"^\d$": False}}, '{"٣": 1}', True),
        ({"uniqueItems": True}, "[1, true]", True),
        ({"uniqueItems": True}, "[[1], [true], [1]]", False),
        ({"$ref": "#/$defs/0", "$defs": DOUBLING}, "1", False),
    ],
)
def test_a_reply_is_judged_as_a_workflow_judges_it(bench, schema, text, fits):
    assert (bench.run(say(text), output_schema=schema).failure is None) == fits
    assert (not find_errors(schema, json.loads(text))) == fits


def test_an_older_draft_keeps_its_meaning(bench):
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "items": [{"type": "string"}]}
    assert bench.run(say("[1]"), output_schema=schema).failure.code == "invalid-output"
    assert bench.run(say('["a", 1]'), output_schema=schema).data == ["a", 1]


def test_a_run_never_fetches_a_reference(bench):
    reply = bench.run(say("{}"), output_schema={"$ref": f"{bench.server.url}/schema"})
    assert (reply.failure.code, reply.prompt_sent) == ("invalid-output-schema", False)


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"type": "objekt"}, r"wrong at \$.type"),
        ({"pattern": "("}, r"wrong at \$.pattern"),
        ({"items": {"$ref": "other.json"}}, "refers to 'other.json'"),
        ({"$ref": "#/$defs/missing"}, "refers to"),
        ({"$ref": "#/type", "type": "object"}, "refers to"),
        ({"$schema": 7}, "not text"),
        ({"const": datetime.date(2030, 1, 1)}, "not usable JSON"),
        ({"description": "x" * 70_000}, "larger than"),
        (reduce(lambda inner, _: {"items": inner}, range(2000), {}), "nested"),
    ],
)
def test_a_bad_schema_is_refused_with_its_cause(schema, cause):
    with pytest.raises(BadInput, match=cause):
        check_output_schema(schema)


def test_a_property_may_be_named_like_a_keyword(bench):
    schema = {"type": "object", "properties": {"$ref": {"const": {"$ref": "elsewhere"}}}}
    reply = bench.run(say('{"$ref": {"$ref": "elsewhere"}}'), output_schema=schema)
    assert reply.data == {"$ref": {"$ref": "elsewhere"}}
