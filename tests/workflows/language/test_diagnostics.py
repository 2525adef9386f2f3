import json
from functools import reduce
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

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
    spec,
    transform,
)
from watchbill.base.errors import BadInput
from watchbill.base.secrets import Secrets
from watchbill.workflows.inputs.datafiles import read_data
from watchbill.workflows.kernel.schemas import TEXT, record
from watchbill.workflows.language.diagnostics import Code, dotted
from watchbill.workflows.language.grammar import SPEC_SCHEMA
from watchbill.workflows.programs.templates import BUILT_IN, built_in_spec

DOCS = Path(__file__).parents[3] / "docs/reference"
YES, NO = [result(id="yes")], [result(id="no")]
ROWS = literal([{"n": 1, "mixed": 1}, {"n": 2, "mixed": "a"}])
SECRETS = Secrets({}, {"LAB": "hunter2-hunter2"})


def nested(depth):
    return reduce(lambda inner, _: [inner], range(depth), [])


def doubling(count):
    """Steps of which each holds the one before it twice."""
    steps = [transform("make_object", "n0")]
    for n in range(1, count):
        steps.append(transform("make_object", f"n{n}", a=of(f"n{n - 1}"), b=of(f"n{n - 1}")))
    return steps


def reference_bomb():
    twice = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(25)}
    return {"$defs": {**twice, "d25": {}}, "$ref": "#/$defs/d0"}


def contract(**properties):
    return {"type": "object", "properties": properties}


FAULTS = [
    ("SPEC_TOO_LARGE", "", spec(description="x" * 300_000)),
    ("SPEC_TOO_LARGE", "", spec(steps=[{}] * 1_000_000)),
    (
        "SPEC_TOO_LARGE",
        "assets.schemas.s",
        spec(schema={**record({}), "description": "x" * 70_000}),
    ),
    ("SPEC_TOO_DEEP", "defaults" + ".0" * 32, spec(defaults=nested(500))),
    ("NOT_JSON", "defaults.text", spec(defaults={"text": float("nan")})),
    ("NOT_JSON", "defaults.text", spec(defaults={"text": 2**53})),
    ("NOT_JSON", "defaults", spec(defaults={True: "on"})),
    ("NOT_JSON", "description", spec(description="\ud800")),
    ("SECRET_IN_SPEC", "", spec(description="Use hunter2-hunter2.")),
    ("UNKNOWN_FIELD", "timeout", spec(timeout=5)),
    ("UNKNOWN_FIELD", "steps.0.tools", spec(agent(tools=["bash"]), result())),
    ("UNKNOWN_FIELD", "steps.0.value.eval", spec(result({"eval": "1 + 1"}))),
    (
        "UNKNOWN_FIELD",
        "steps.0.with.x",
        spec(check("is_true", value=literal(True), x=ROWS), result()),
    ),
    ("MISSING_FIELD", "limits.maxAgentCalls", spec(limits={})),
    ("MISSING_FIELD", "steps.0.with.value", spec(check("is_true"), result())),
    ("MISSING_FIELD", "steps.0.value.ref.node", spec(result({"ref": {"scope": "node"}}))),
    ("INVALID_FIELD", "", []),
    ("INVALID_FIELD", "id", spec(id="../x")),
    ("INVALID_FIELD", "id", spec(id="sample\n")),
    ("INVALID_FIELD", "version", spec(version=1.5)),
    ("INVALID_FIELD", "steps.0.type", spec(agent(type="loop"), result(of("ask")))),
    ("INVALID_FIELD", "steps.0.value", spec(result("input.text"))),
    ("INVALID_FIELD", "steps.0.value.ref.path.1", spec(result(given("few", -1)))),
    (
        "INVALID_FIELD",
        "steps.0.status",
        spec({**check("is_true", value=literal(True)), "status": "succeeded"}, result()),
    ),
    (
        "INVALID_FIELD",
        "normalise.0.settings.maxDimensions",
        spec(
            inputContract=record({"topic": TEXT, "dimensions": {"type": "array", "items": TEXT}}),
            normalise=[{"use": "tidy_question", "settings": {"maxDimensions": 0}}],
        ),
    ),
    ("INVALID_SCHEMA", "outputContract.type", spec(outputContract={"type": "text"})),
    ("INVALID_SCHEMA", "outputContract.pattern", spec(outputContract={"pattern": "("})),
    ("INVALID_SCHEMA", "outputContract", spec(outputContract={"$ref": "#"})),
    ("INVALID_SCHEMA", "outputContract", spec(outputContract=reference_bomb())),
    ("INVALID_SCHEMA", "inputContract", spec(inputContract=TEXT)),
    ("INVALID_SCHEMA", "assets.schemas.s.type", spec(schema=TEXT)),
    ("INVALID_SCHEMA", "assets.schemas.s.properties.a", spec(schema=record({"a": {}}))),
    (
        "UNSUPPORTED_KEYWORD",
        "assets.schemas.s.properties.a.maxLength",
        spec(schema=record({"a": {**TEXT, "maxLength": 5}})),
    ),
    (
        "NON_LOCAL_REFERENCE",
        "inputContract.properties.a.$ref",
        spec(inputContract=contract(a={"$ref": "other.json"})),
    ),
    ("NON_LOCAL_REFERENCE", "outputContract.$ref", spec(outputContract={"$ref": "#/$defs/lost"})),
    ("INVALID_DEFAULT", "defaults.note", spec(defaults={"note": 7})),
    ("INVALID_DEFAULT", "defaults.nte", spec(defaults={"nte": ""})),
    ("INVALID_EXAMPLE", "examples.0", spec(examples=[{"text": "", "few": []}])),
    ("DUPLICATE_NODE_ID", "steps.0.else.0.id", spec(branch([result()], [result()]))),
    ("UNKNOWN_ASSET", "steps.0.prompt", spec(agent(prompt="prompts/a.md"), result())),
    ("UNKNOWN_ASSET", "steps.0.schema", spec(agent(schema="t"), result(of("ask", "a")))),
    ("UNKNOWN_TRANSFORM", "steps.0.use", spec(transform("__import__"), result(of("t")))),
    ("UNKNOWN_CHECK", "steps.0.use", spec(check("equals"), result())),
    ("UNKNOWN_NORMALISER", "normalise.0.use", spec(normalise=[{"use": "strip"}])),
    (
        "UNKNOWN_FITTING",
        "steps.0.fit",
        spec(agent(fit="cut"), result(), limits={"maxAgentCalls": 15}),
    ),
    ("UNSUPPORTED_KEYWORD", "outputContract.maxLenght", spec(outputContract={"maxLenght": 5})),
    ("UNKNOWN_NARROWING", "steps.0.narrow", spec(agent(narrow="short"), result())),
    (
        "LITERAL_REQUIRED",
        "steps.0.with.by",
        spec(transform("stable_sort", rows=ROWS, by=given("text")), result()),
    ),
    ("UNKNOWN_NODE_REFERENCE", "steps.0.value.ref.node", spec(result(of("nobody")))),
    (
        "FORWARD_REFERENCE",
        "steps.0.inputs.x.ref.node",
        spec(agent(inputs={"x": of("end")}), result()),
    ),
    (
        "FORWARD_REFERENCE",
        "steps.0.inputs.x.ref.node",
        spec(agent(inputs={"x": of("ask")}), result()),
    ),
    (
        "SIBLING_BRANCH_REFERENCE",
        "steps.0.else.0.value.ref.node",
        spec(branch([agent(), *YES], [result(of("ask"))])),
    ),
    (
        "SIBLING_BRANCH_REFERENCE",
        "steps.0.then.0.value.ref.node",
        spec(branch([result(of("ask"))], [agent(), *NO])),
    ),
    (
        "NODE_HAS_NO_VALUE",
        "steps.1.value.ref.node",
        spec(check("not_empty", value=given("text")), result(of("c"))),
    ),
    ("ITEM_OUTSIDE_MAP", "steps.1.value.ref.scope", spec(agent_map(), result(item()))),
    ("ITEM_OUTSIDE_MAP", "steps.0.over.ref.scope", spec(agent_map(over=item()), result())),
    *(
        ("FORBIDDEN_PATH", "steps.0.value.ref.path.0", spec(result(given(name))))
        for name in ("__proto__", "prototype", "constructor", "__class__")
    ),
    ("UNKNOWN_PATH", "steps.0.value.ref.path.0", spec(result(given("txt")))),
    ("UNKNOWN_PATH", "steps.0.value.ref.path.1", spec(result(given("few", 3)))),
    ("UNCHECKED_OPTIONAL", "steps.0.value.ref.path.0", spec(result(given("who", "name")))),
    ("UNCHECKED_OPTIONAL", "steps.0.value.ref.path.1", spec(result(given("few", 0)))),
    (
        "UNCHECKED_OPTIONAL",
        "steps.1.value.ref.path.2",
        spec(agent_map(over=literal([1])), result(of("each", 0, "value", "a"))),
    ),
    (
        "UNCHECKED_OPTIONAL",
        "steps.1.else.0.value.ref.path.0",
        spec(
            transform("is_present", value=given("note")),
            branch([result(given("note"), "yes")], [result(given("note"))], condition=of("t")),
        ),
    ),
    ("TYPE_MISMATCH", "steps.0.if", spec(branch(YES, NO, condition=given("text")))),
    ("TYPE_MISMATCH", "steps.0.over", spec(agent_map(over=given("text")), result())),
    ("TYPE_MISMATCH", "steps.0.value.ref.path.1", spec(result(given("text", 0)))),
    ("TYPE_MISMATCH", "steps.0.value", spec(outputContract=TEXT)),
    ("TYPE_MISMATCH", "steps.0.inputs", spec(agent(narrow="own_sentences"), result())),
    (
        "TYPE_MISMATCH",
        "steps.0.with.by",
        spec(transform("stable_sort", rows=ROWS, by=literal("mixed")), result()),
    ),
    (
        "TYPE_MISMATCH",
        "steps.0.with.fields",
        spec(transform("select_fields", rows=ROWS, fields=literal(["m"])), result()),
    ),
    ("VALUE_TOO_COMPLEX", "steps.13.with", spec(*doubling(90), result())),
    ("BRANCH_NOT_TERMINAL", "steps.0", spec(branch(YES, NO), result())),
    ("NESTED_BRANCH", "steps.0.then.0", spec(branch([branch(YES, NO, "inner")], [result()]))),
    ("RESULT_NOT_TERMINAL", "steps.0", spec(*YES, *NO)),
    ("MISSING_RESULT", "steps", spec(agent())),
    ("MISSING_RESULT", "steps.0.else", spec(branch(YES, []))),
    ("UNBOUNDED_MAP", "steps.0.over", spec(agent_map(over=given("many")), result())),
    ("TOO_MANY_AGENTS", "limits.maxAgentCalls", spec(agent(), agent_map(), agent("b"), result())),
]


@pytest.mark.parametrize(("code", "path", "faulty"), FAULTS, ids=[code for code, *_ in FAULTS])
def test_one_fault_gives_one_diagnostic_with_its_place_and_a_remedy(code, path, faulty):
    (found,) = diagnose(faulty, SECRETS)

    assert (found.code, dotted(found.path)) == (code, path)
    assert found.remedy
    assert "hunter2" not in str(found)


def test_every_code_is_tested():
    assert {code for code, *_ in FAULTS} == set(Code)


def test_faults_of_every_kind_come_at_once_and_name_their_node():
    faulty = spec(
        agent(prompt="lost", max_output_tokens=5),
        agent_map(over=given("many"), inputs={"x": of("ask", "b")}),
        branch([transform("sort")], [result(item())]),
        version="one",
    )

    found = diagnose(faulty)

    assert {(each.code, each.node) for each in found} == {
        ("INVALID_FIELD", None),
        ("UNKNOWN_FIELD", "ask"),
        ("UNKNOWN_ASSET", "ask"),
        ("UNKNOWN_PATH", "each"),
        ("UNBOUNDED_MAP", "each"),
        ("UNKNOWN_TRANSFORM", "t"),
        ("MISSING_RESULT", "fork"),
        ("ITEM_OUTSIDE_MAP", "end"),
    }
    assert "Did you mean 'maxOutputTokens'?" in [each.remedy for each in found]


def test_a_flood_of_faults_is_cut_off():
    assert len(diagnose(spec(steps=[{}] * 5000))) == 200


ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.yaml", "- " * 20_000, "nested too deeply"),
        ("a.yaml", ALIASES, "aliases written out"),
        ("a.yaml", "&a [*a]", "aliases written out"),
        ("a.json", " " * 2**20 + "{}", "larger than the limit"),
        ("a.json", '{"id": 1, "id": 2}', "'id' is given twice"),
        ("a.yml", "id: 1\nid: 2", "'id' is given twice"),
        ("a.json", '{\n"id": 1,\n}', "a.json:[23] "),
        ("a.yaml", "a: !!python/name:os.getcwd", "not valid YAML"),
        ("a.json", "\ufeff\r\n", "is empty"),
    ],
    ids=lambda value: value[:20],
)
def test_an_unusable_file_is_refused_with_its_cause(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)

    with pytest.raises(BadInput, match=message):
        read_data(tmp_path / name, 2**20)


def test_yaml_keeps_a_date_as_text_and_may_reuse_a_part(tmp_path):
    (tmp_path / "a.YAML").write_bytes(b"\xef\xbb\xbfa: &day 2027-03-01\r\nb: *day\r\n")

    assert read_data(tmp_path / "a.YAML", 100) == {"a": "2027-03-01", "b": "2027-03-01"}


def test_yaml_keeps_yes_no_times_and_padded_numbers_as_text(tmp_path):
    (tmp_path / "a.yml").write_text("on: [yes, No, 12:30, 0123, true, 0, 0.5, -12]")

    expected = ["yes", "No", "12:30", "0123", True, 0, 0.5, -12]
    assert read_data(tmp_path / "a.yml", 100) == {"on": expected}


def test_the_published_schema_is_the_compilers_own_and_admits_the_templates():
    published = json.loads((DOCS / "workflow.schema.json").read_text())

    assert published == SPEC_SCHEMA, "Run: python docs/generate.py"
    Draft202012Validator.check_schema(published)
    for name in BUILT_IN:
        Draft202012Validator(published).validate(built_in_spec(name))
