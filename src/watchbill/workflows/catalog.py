"""The fixed lists of what a spec may use: the signature of each of the kernel's functions.

A function must accept whatever fits its parameters, and return only what fits its result.
"""

from collections.abc import Mapping

from watchbill.workflows.kernel import schemas
from watchbill.workflows.kernel.contracts import Json
from watchbill.workflows.language.shapes import (
    ANY,
    BOOLEAN,
    INTEGER,
    NULL,
    NUMBER,
    STRING,
    Shape,
    array,
    either,
    having,
    mismatches,
    of_kinds,
    record,
)
from watchbill.workflows.language.signatures import (
    Arguments,
    Mismatch,
    Normaliser,
    Parameter,
    Reshaping,
    Signature,
)


def _strings(*names: str) -> dict[str, Shape]:
    return dict.fromkeys(names, STRING)


def _or_null(shape: Shape) -> Shape:
    return either(shape, NULL)


def _answers(item: Shape, value: Shape) -> Parameter:
    """The value of an agent_map."""
    row = having({"item": item, "value": _or_null(value), "error": _or_null(STRING)})
    return Parameter(array(row))


_ROWS = Parameter(array(having({})))
_FIELD = Parameter(STRING, literal=True)
_SIZED = Parameter(of_kinds("array", "string"))
_TESTED = Parameter(maybe=True, tested=True)

_PARAGRAPHS = array(record(_strings("id", "text"), {"page": INTEGER, "part": STRING}), min_items=1)
_MATERIAL_FIELDS = {
    **_strings("id", "title", "sourceRef"),
    "paragraphs": _PARAGRAPHS,
    "blankPages": array(INTEGER),
}
_PLACE = {
    **_strings("material_id", "material", "paragraph_id", "quote"),
    "page": _or_null(INTEGER),
    "source_part": _or_null(STRING),
    "start": INTEGER,
    "end": INTEGER,
}
_COVERED = {
    "coverage": record(
        {"used": INTEGER, "total": INTEGER, "required": INTEGER, "missing": array(STRING)}
    ),
    "materials": array(
        record(
            {
                **_strings("id", "title", "source_ref"),
                "position": INTEGER,
                "used": BOOLEAN,
                "reason": _or_null(STRING),
                "rejected": array(record(_strings("paragraph_id", "quote", "statement", "reason"))),
                "blank_pages": array(INTEGER),
            }
        )
    ),
    "evidence": array(record({**_strings("id", "statement"), **_PLACE})),
}


def _report(finding: Shape) -> dict[str, Shape]:
    dimension = having({"name": STRING, "findings": array(finding)})
    return {"title": STRING, "conclusions": array(finding), "dimensions": array(dimension)}


_DRAFT_REPORT = having(_report(having({**_strings("kind", "text"), "evidenceIds": array(STRING)})))
_FINDING = record(
    {
        **_strings("id", "kind", "text"),
        "evidence_ids": array(STRING),
        "unquoted_numbers": array(STRING),
    }
)


def _field_of(row: Shape, name: str, parameter: str) -> Shape:
    if name not in row.required:
        others = f", or use one of: {', '.join(sorted(row.required))}" if row.required else ""
        remedy = f"List it under `required` in the rows' schema{others}."
        raise Mismatch(parameter, f"Not every row has a field {name[:100]!r}.", remedy)
    return row.fields[name]


def _selected(given: Arguments) -> Shape:
    rows = given.shapes["rows"]
    fields = {name: _field_of(rows.item, name, "fields") for name in given.literals["fields"]}
    return array(record(fields), rows.min_items, rows.max_items)


def _sorted(given: Arguments) -> Shape:
    rows = given.shapes["rows"]
    key = _field_of(rows.item, given.literals["by"], "by")
    if "order" not in given.shapes and not any(key.kinds <= of.kinds for of in (STRING, NUMBER)):
        raise Mismatch("by", f"That field is {key}.", "Sort by text or numbers, or give `order`.")
    return rows


def _filtered(given: Arguments) -> Shape:
    rows = given.shapes["rows"]
    _comparable(_field_of(rows.item, given.literals["field"], "field"), given.shapes["equals"])
    return array(rows.item, 0, rows.max_items)


def _comparable(one: Shape, other: Shape, parameter: str = "equals") -> Shape:
    if not one.kinds & other.kinds:
        raise Mismatch(parameter, f"No {one} equals any {other}.", "Compare values of one type.")
    return BOOLEAN


def _gathered(given: Arguments) -> Shape:
    answers = given.shapes["answers"]
    row = answers.item.fields
    item = row.get("item", ANY)
    answered = row.get("value", ANY).without_null().with_fields({"item": item})
    failed = record({"position": INTEGER, "item": item, "reason": STRING})
    bound = answers.max_items
    return record({"rows": array(answered, 0, bound), "failed": array(failed, 0, bound)})


def _verified(given: Arguments) -> Shape:
    answer = given.shapes["answers"].item.fields.get("value", ANY)
    entries = _field_of(answer, given.literals["field"], "field")
    for problem in mismatches(entries, array(having({"quote": STRING})), strict=True):
        raise Mismatch("field", problem, "Name an array whose items each have a `quote`.")
    return record(
        {
            "rows": array(entries.item.with_fields(_PLACE)),
            "rejected": array(entries.item.with_fields({"material_id": STRING})),
            "failed": array(record(_strings("material_id", "reason"))),
        }
    )


def _assembled(given: Arguments) -> Shape:
    report = record(_report(_FINDING))
    nullable = "null" in given.shapes["report"].kinds
    return record({"topic": STRING, **_COVERED, "report": _or_null(report) if nullable else report})


TRANSFORMS: Mapping[str, Signature] = {
    "make_object": Signature(
        "transforms",
        "An object with one field for each argument, whatever its name.",
        any_names=True,
        returns=lambda given: record(given.shapes),
    ),
    "select_fields": Signature(
        "transforms",
        "The `rows`, each with only these `fields`.",
        {"rows": _ROWS, "fields": Parameter(array(STRING), literal=True)},
        _selected,
    ),
    "stable_sort": Signature(
        "transforms",
        "The `rows` sorted `by` one field, or by its place in the list `order`. Ties keep theirs.",
        {
            "rows": _ROWS,
            "by": _FIELD,
            "order": Parameter(array(ANY), optional=True),
            "descending": Parameter(BOOLEAN, optional=True),
        },
        _sorted,
    ),
    "filter_rows": Signature(
        "transforms",
        "The `rows` whose `field` `equals` a value.",
        {"rows": _ROWS, "field": _FIELD, "equals": Parameter()},
        _filtered,
    ),
    "equals": Signature(
        "transforms",
        "Whether `left` and `right` are the same JSON.",
        {"left": Parameter(), "right": Parameter()},
        lambda given: _comparable(given.shapes["left"], given.shapes["right"], "right"),
    ),
    "is_empty": Signature(
        "transforms", "Whether `value` is an empty array or blank text.", {"value": _SIZED}, BOOLEAN
    ),
    "is_present": Signature(
        "transforms",
        "Whether `value` is there and not null. A branch on it can read the value under `then`.",
        {"value": _TESTED},
        BOOLEAN,
    ),
    "or_default": Signature(
        "transforms",
        "The `value`, or `default` if it is absent or null.",
        {"value": Parameter(maybe=True), "default": Parameter()},
        lambda given: either(given.shapes["value"].without_null(), given.shapes["default"]),
    ),
    "gather_answers": Signature(
        "transforms",
        "A map's `answers` as `rows` (each answer with its `item`) and `failed`.",
        {"answers": _answers(ANY, having({}))},
        _gathered,
    ),
    "verify_quotes": Signature(
        "evidence",
        "From the `answers` of a map over materials, the entries of the array `field` as `rows` "
        "if their `quote` is in the material, and else as `rejected`; also `failed`. A row's "
        "`quote` is the whole sentence.",
        {"answers": _answers(having(_MATERIAL_FIELDS), having({})), "field": _FIELD},
        _verified,
    ),
    "collect_evidence": Signature(
        "evidence",
        "From the `answers` of a map over materials, their verified `facts` as numbered "
        "`evidence`, with `coverage`, `materials`, `enough` and `shortfall`. `keepVerified` lets a "
        "material outlive a wrong quote, and `exactParagraph` looks only where a fact says. A null "
        "`minSuccessful` asks that all were answered, and that one gave evidence.",
        {
            "answers": _answers(
                having(_MATERIAL_FIELDS),
                having({"facts": array(having(_strings("paragraphId", "quote", "statement")))}),
            ),
            "minSuccessful": Parameter(_or_null(INTEGER)),
            "keepVerified": Parameter(BOOLEAN),
            "exactParagraph": Parameter(BOOLEAN, optional=True),
        },
        record({"enough": BOOLEAN, "shortfall": STRING, **_COVERED}),
    ),
    "assemble_brief": Signature(
        "evidence",
        "A source brief, from what was `collected` and a `report`, which may be null.",
        {
            "topic": Parameter(STRING),
            "dimensions": Parameter(array(STRING)),
            "collected": Parameter(having(_COVERED)),
            "report": Parameter(_or_null(_DRAFT_REPORT)),
        },
        _assembled,
    ),
}

CHECKS: Mapping[str, Signature] = {
    "present": Signature(
        "checks", "The `value` is there and not null. Later steps can read it.", {"value": _TESTED}
    ),
    "not_empty": Signature(
        "checks", "The `value` is neither an empty array nor blank text.", {"value": _SIZED}
    ),
    "is_true": Signature("checks", "The `value` is true.", {"value": Parameter(BOOLEAN)}),
    "all_answered": Signature(
        "checks", "None of a map's `answers` failed.", {"answers": _answers(ANY, ANY)}
    ),
    "quoted": Signature(
        "checks",
        "The `quote` occurs in the `text`, as `locate_quote` judges.",
        {"quote": Parameter(STRING), "text": Parameter(STRING)},
    ),
    "check_report": Signature(
        "checks",
        "The `report` cites only real `evidence`, has these `dimensions` and no empty part.",
        {
            "report": Parameter(_DRAFT_REPORT),
            "dimensions": Parameter(array(STRING)),
            "evidence": Parameter(array(having({"id": STRING}))),
        },
    ),
}


def _limit(description: str, most: int) -> Json:
    return {"description": description, "type": "integer", "minimum": 1, "maximum": most}


NORMALISERS: Mapping[str, Normaliser] = {
    "split_materials": Normaliser(
        "materials",
        "Takes `materials`, each with `id`, `title`, `text` and an optional `sourceRef`, and an "
        "optional `minSuccessful`. Gives each material `paragraphs` in place of `text`; one may "
        "have a `page`, or a `part` such as `slide 3`.",
        settings=schemas.record(
            {
                "maxMaterials": _limit("How many materials.", 256),
                "maxEach": _limit("How many characters in one.", 1_000_000),
                "maxTogether": _limit("How many characters in all.", 16_000_000),
            },
            {
                "remedy": {"description": "What to do about too much.", "type": "string"},
                "requireAll": {
                    "description": "Whether `minSuccessful` defaults to all, and not to null.",
                    "type": "boolean",
                },
            },
        ),
        takes=having(
            {"materials": array(having(_strings("id", "title", "text"), _strings("sourceRef")))},
            {"minSuccessful": INTEGER},
        ),
        gives=lambda settings: {
            "materials": array(record(_MATERIAL_FIELDS), 1, settings["maxMaterials"]),
            "minSuccessful": INTEGER if settings.get("requireAll", True) else _or_null(INTEGER),
        },
    ),
    "tidy_question": Normaliser(
        "materials",
        "Takes `topic`, `dimensions` and an optional `language`. Makes each one line, refuses "
        "repeats, and fills in the language.",
        settings=schemas.record({"maxDimensions": _limit("How many dimensions.", 50)}),
        takes=having({"topic": STRING, "dimensions": array(STRING)}, _strings("language")),
        gives=lambda settings: {
            **_strings("topic", "language"),
            "dimensions": array(STRING, 1, settings["maxDimensions"]),
        },
    ),
}

_QUESTION = {"topic": STRING, "dimensions": array(STRING)}

NARROWINGS: Mapping[str, Reshaping] = {
    "quote_sentences": Reshaping(
        "Each `quote` is a sentence of the input `text` or `paragraphs`. Answers are short.",
        having({}, {"text": STRING, "paragraphs": array(having(_strings("id", "text")))}),
    ),
    "own_sentences": Reshaping(
        "A brief's facts are those sentences of `paragraphs` nearest `topic` and `dimensions`.",
        having({**_QUESTION, "paragraphs": array(having(_strings("id", "text")))}),
    ),
    "real_evidence": Reshaping(
        "A brief's findings are statements of `evidence`, word for word.",
        having(
            {**_QUESTION, "evidence": array(having(_strings("id", "material_id", "statement")))}
        ),
    ),
}

FITTINGS: Mapping[str, Reshaping] = {
    "read_in_parts": Reshaping(
        "One call for each 24,000 characters of `paragraphs`, halved if the model cannot take "
        "them. The answers' lists are joined.",
        having({"paragraphs": array(having(_strings("id", "text")))}),
    ),
    "thin_evidence": Reshaping(
        "If the model cannot take the `evidence`, half of each material's. The result says so.",
        having({"evidence": array(having(_strings("material_id")))}),
    ),
}
