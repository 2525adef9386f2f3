"""One table for both targets: kernel calls, contracts, and whole specs with a model's answers."""

import random

from tests.workflows.quotes import FOUND, NOT_FOUND
from tests.workflows.specs import (
    agent,
    agent_map,
    branch,
    check,
    given,
    item,
    literal,
    of,
    result,
    spec,
    transform,
)
from watchbill.forge.starters import from_template

HOSTILE = "`${process.exit(1)}` */ \u2028 throw 1; // \"'\\ \n</script> 😀"

_PIECES = [
    *("Dr. Who", "e.g. so", "It ends.", "Next one!", "😀", "𝐚𝐛", "𠀀字", "成本很低。", "a-\n"),
    *("\n| a. B | 2 |\n", "\n- item", "\n# Head\n", "\n12. Step", "-5", "1 000", "3.25", "½"),
    *("ﬁne", "co\u00adop", "\x85", "\ufeff", "\x1f", "“So.”", "café", "it's", "x" * 600),
]


def _material(text, name="m"):
    return {"id": name, "title": name.upper(), "text": text}


def _random_quotes():
    """Cut anywhere, so that some are found and some are not."""
    chance = random.Random(22)
    for _ in range(150):
        text = " ".join(chance.choices(_PIECES, k=chance.randint(3, 14)))
        words = text.split(" ")
        first = chance.randrange(len(words))
        quote = " ".join(words[first : first + chance.randint(1, 3)])[chance.choice((0, 0, 0, 1)) :]
        paragraphs = [{"id": "p1", "text": text}]
        answer = {"item": {**_material(""), "paragraphs": paragraphs}, "error": None}
        answers = [{**answer, "value": {"rows": [{"quote": quote}]}}]
        yield "quotes.locate_quote", {"paragraph": text, "quote": quote}
        yield "evidence.verify_quotes", {"answers": answers, "field": "rows"}


_ROWS = [{"k": key, "n": n % 3} for n, key in enumerate(["b", "😀", "\uff5e", "", "ab", "a", "B"])]

CALLS = [
    *(("quotes.locate_quote", {"paragraph": p, "quote": q}) for p, q, *_ in FOUND + NOT_FOUND),
    *_random_quotes(),
    *(
        ("transforms.stable_sort", {"rows": _ROWS, "by": by, "descending": descending, **order})
        for by, order in (("k", {}), ("n", {}), ("n", {"order": [2, True]}))
        for descending in (False, True)
    ),
    ("transforms.filter_rows", {"rows": _ROWS, "field": "n", "equals": 1}),
    ("transforms.select_fields", {"rows": _ROWS, "fields": ["n"]}),
    ("transforms.equals", {"left": {"a": 1, "b": [2]}, "right": {"b": [2], "a": 1}}),
    ("transforms.equals", {"left": [1], "right": [True]}),
    *(("transforms.is_empty", {"value": each}) for each in ([], [0], " \x1f\x85", "\ufeff")),
    *(("transforms.is_present", {"value": each}) for each in (None, False)),
    *(("transforms.or_default", {"value": each, "default": 1}) for each in (None, 0, "")),
    ("transforms.make_object", {"fields": {"a": 1}}),
    *(("checks.present", {"value": each}) for each in (None, 0)),
    *(("checks.not_empty", {"value": each}) for each in (" ", "a")),
    *(("checks.is_true", {"value": each}) for each in (True, False)),
    ("checks.all_answered", {"answers": [{"value": None, "error": e} for e in (None, "Down.")]}),
    *(("checks.quoted", {"quote": each, "text": "it's so"}) for each in ("it's", "isn't", HOSTILE)),
]

CONTRACTS = [
    (schema, value)
    for schema in (
        {"type": ["integer", "null"], "minimum": 2, "exclusiveMaximum": 7, "multipleOf": 2},
        {"maximum": 1, "exclusiveMinimum": 1},
        {"enum": [1, "a", {"a": 1}]},
        {"const": True},
        {"minLength": 2, "maxLength": 2, "pattern": r"^\S\-?\p{L}*$"},
        {"minItems": 1, "maxItems": 2, "uniqueItems": True, "contains": {"type": "string"}},
        {"prefixItems": [{"type": "string"}], "items": {"type": "integer"}},
        {"required": ["a", "toString"], "properties": {"a": {"type": "string"}}},
        {"patternProperties": {"^b": {"const": 1}}, "additionalProperties": False},
        {"additionalProperties": {"const": 1}, "propertyNames": {"maxLength": 1}},
        {"minProperties": 1, "maxProperties": 1, "dependentRequired": {"a": ["bb"]}},
        {"dependentSchemas": {"a": False}},
        {"anyOf": [{"type": "string"}, {"type": "array"}], "not": {"const": "a"}},
        {"oneOf": [{"type": "number"}, {"type": "integer"}]},
        {"allOf": [{"if": {"type": "string"}, "then": {"minLength": 2}, "else": {"const": 1}}]},
        {"$defs": {"a/b": {"type": "array", "items": {"$ref": "#"}}}, "$ref": "#/$defs/a~1b"},
    )
    for value in (
        *(None, True, 1, 4, 7, 2.5, "", "a", "😀é", "a b", [], [[]], [1, 1], ["a", 1, 2]),
        *({}, {"a": 1}, {"a": "x", "bb": 1}, {"bb": 2}),
    )
]


def _fact(quote, paragraph="p1"):
    return {"paragraphId": paragraph, "quote": quote, "statement": f" It says {quote} "}


def _report(cited="e1", dimension="STRASSE  cost", title=" Plans\n"):
    finding = {"kind": "fact", "text": "It is 1 200, not 13 (e1).", "evidenceIds": [cited, cited]}
    dimensions = [{"name": dimension, "findings": [finding]}]
    return {"title": title, "conclusions": [finding], "dimensions": dimensions}


_QUESTION = {"topic": " Which\nplan? ", "dimensions": ["Straße cost"]}
_PLANS = _QUESTION | {
    "materials": [
        _material("\ufeff😀 Hi. Alpha costs 1,200 euros.\r\n\r\nIt is new. It is old.\f \f", "a"),
        _material("\x01slide 1\n\n| plan | cost |\n| Beta. B | 30 |\u2029Beta is slow.", "b"),
    ]
}
_ALPHA = {"facts": [_fact("costs 1,200"), _fact("It is", "p2"), _fact("costs 1"), _fact(" ")]}
_BETA = {"facts": [_fact("Beta. B 30"), _fact("is slow", "p9")]}
_LONG = _QUESTION | {"materials": [_material("😀 Alpha is good. It costs 5 euros. " * 1500)]}
_TICKET = {"subject": "Down", "body": "Nobody can pay. Hurry."}
_URGENT = {"quote": "Nobody can pay", "area": "billing", "urgency": "urgent"}
_ACTIONS = [
    {"quote": quote, "owner": "Cy", "task": "go", "priority": priority}
    for quote, priority in (("Cy may rest", "normal"), ("Cy will go", "high"), ("Cy ran", "high"))
]
_SAMPLE = {"text": HOSTILE, "few": ["x", "y", "z"], "many": ["x", "y", "z"]}
_OBJECT = transform("make_object", **{"constructor": given("text"), HOSTILE[:20]: literal(1)})

BRIEF, STRICT, LONG, TRIAGE, ACTIONS = map(
    from_template,
    ("source-brief", "source-brief-strict", "source-brief-long", "ticket-triage", "action-items"),
)

RUNS = {
    "a brief": (BRIEF, _PLANS, [_ALPHA, _BETA, _report()], "succeeded"),
    "a part is enough": (
        BRIEF,
        _PLANS | {"minSuccessful": 1},
        [None, _BETA, _report()],
        "succeeded",
    ),
    "one is unread": (BRIEF, _PLANS, [_ALPHA, None], "insufficient_input"),
    "a wrong quote": (STRICT, _PLANS, [_ALPHA, _BETA], "insufficient_input"),
    "no facts": (BRIEF, _PLANS, [{"facts": []}, {"facts": 1}], "insufficient_input"),
    "a bad report": (BRIEF, _PLANS, [_ALPHA, _BETA, _report("e9", "risk", " ")], "invalid_output"),
    "no report": (BRIEF, _PLANS, [_ALPHA, _BETA, None], "no-answer"),
    "in parts": (LONG, _LONG, [{"facts": [_fact("costs 5")]}] * 3 + [_report()], "succeeded"),
    "too long": (STRICT, _LONG, [], "input-too-large"),
    "no topic": (BRIEF, _PLANS | {"topic": " "}, [], "no-topic"),
    "no materials": (BRIEF, _PLANS | {"materials": []}, [], "no-materials"),
    "a blank material": (BRIEF, _PLANS | {"materials": [_material(" \n")]}, [], "empty-material"),
    "a repeat": (BRIEF, _PLANS | {"dimensions": ["Cost", "ｃost "]}, [], "repeated-name"),
    "no dimensions": (BRIEF, _PLANS | {"dimensions": []}, [], "bad-dimensions"),
    "a high threshold": (BRIEF, _PLANS | {"minSuccessful": 3}, [], "bad-threshold"),
    "wrong types": (TRIAGE, {"subject": 1}, [], "invalid-input"),
    "urgent": (TRIAGE, _TICKET, [_URGENT, {"note": "Down."}], "succeeded"),
    "routine": (TRIAGE, _TICKET, [_URGENT | {"urgency": "routine"}], "succeeded"),
    "a wrong label": (TRIAGE, _TICKET, [_URGENT | {"urgency": "soon"}], "invalid_output"),
    "actions": (
        ACTIONS,
        {"materials": [_material("Cy may rest. Cy will go.")]},
        [{"actions": _ACTIONS}],
        "succeeded",
    ),
    "text stays data": (
        spec(
            _OBJECT,
            agent(HOSTILE, inputs={"o": of("t"), "p": literal({"__proto__": {"a": HOSTILE}})}),
            transform("is_present", "has", value=given("who", "name")),
            branch([result(id="yes")], [result(of(HOSTILE))], condition=of("has")),
        ),
        _SAMPLE,
        [{"a": HOSTILE}],
        "succeeded",
    ),
    "a failure keeps its place": (
        spec(
            agent_map(batchSize=2, inputs={"it": item()}),
            transform("gather_answers", answers=of("each")),
            result(of("t")),
        ),
        _SAMPLE,
        [{"a": "1"}, None, {"a": "3"}],
        "succeeded",
    ),
    "over a map's bound": (
        spec(agent_map(over=given("many"), maxItems=2), result()),
        _SAMPLE,
        [],
        "too_many_items",
    ),
    "an assert": (
        spec(check("is_true", value=literal(False)) | {"message": HOSTILE}, result()),
        _SAMPLE,
        [],
        "invalid_output",
    ),
    "the output contract": (
        spec(result(given("text")), outputContract={"maxLength": 3}),
        _SAMPLE,
        [],
        "invalid_output",
    ),
}
