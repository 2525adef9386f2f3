"""Checks that a program may assert. Each gives its problems, and none means a pass.

They judge structure alone. Whether a quote supports a claim is no matter for a program.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from .contracts import Json
from .materials import name_key
from .quotes import locate_quote
from .transforms import is_empty, why_failed


def present(*, value: Json) -> list[str]:
    return ["The value is missing."] if value is None else []


def not_empty(*, value: str | Sequence[Json]) -> list[str]:
    return ["The value is empty."] if is_empty(value=value) else []


def is_true(*, value: bool) -> list[str]:
    return [] if value else ["The condition is false."]


def all_answered(*, answers: Sequence[Json]) -> list[str]:
    reasons = enumerate(map(why_failed, answers), start=1)
    return [f"Item {position} failed: {reason}" for position, reason in reasons if reason]


def quoted(*, quote: str, text: str) -> list[str]:
    return [] if locate_quote(text, quote) else [f"{quote[:200]!r} is not in the text."]


def check_report(
    *, report: Json, dimensions: Sequence[str], evidence: Sequence[Json]
) -> dict[str, list[str]]:
    sections = [("the conclusions", report["conclusions"])]
    sections += [(f"dimension {each['name']!r}", each["findings"]) for each in report["dimensions"]]
    findings = [
        (f"Finding {number} of {section}", finding)
        for section, members in sections
        for number, finding in enumerate(members, start=1)
    ]
    has_fact = any(finding["kind"] == "fact" for _, finding in findings)
    return {
        "citations_exist": list(_bad_citations(findings, {each["id"] for each in evidence})),
        "dimensions_match": list(_wrong_dimensions(report, dimensions)),
        "nothing_empty": list(_empty_parts(report, sections, findings)),
        "has_a_fact": [] if has_fact else ["The report has no fact."],
    }


def _bad_citations(findings: list[tuple[str, Json]], known: set[str]) -> Iterator[str]:
    for place, finding in findings:
        if finding["kind"] == "fact" and not finding["evidenceIds"]:
            yield f"{place} is a fact that cites no evidence."
        for cited in finding["evidenceIds"]:
            if cited not in known:
                yield f"{place} cites {cited!r}, which does not exist."


def _wrong_dimensions(report: Json, dimensions: Sequence[str]) -> Iterator[str]:
    written = Counter(name_key(each["name"]) for each in report["dimensions"])
    for name in dimensions:
        times = written.pop(name_key(name), 0)
        if times == 0:
            yield f"Dimension {name!r} is missing."
        elif times > 1:
            yield f"Dimension {name!r} appears {times} times."
    for name in written:
        yield f"Dimension {name!r} was not asked for."


def _empty_parts(
    report: Json, sections: list[tuple[str, Json]], findings: list[tuple[str, Json]]
) -> Iterator[str]:
    if not report["title"].strip():
        yield "The title is empty."
    for section, members in sections:
        if not members:
            yield f"There is no finding in {section}."
    for place, finding in findings:
        if not finding["text"].strip():
            yield f"{place} has no text."
