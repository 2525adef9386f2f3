"""Transforms that turn what a model quoted into evidence, and evidence into a brief."""

import re
from collections.abc import Sequence
from itertools import count

from .checks import check_report
from .contracts import Json
from .materials import name_key
from .runtime import Rejected
from .search import Passage, Search, agree
from .tokens import Tokenised
from .transforms import why_failed

_THOUSANDS_SEPARATOR = re.compile(r"(?<=\d)[, '](?=\d{3}(?!\d))")


def verify_quotes(*, answers: Sequence[Json], field: str) -> Json:
    """Look for each entry's quote in its material, and give those that are there their place.

    The `quote` of a row is the whole sentence or table row around what the model quoted.
    """
    rows, rejected, failed = [], [], []
    for answer in answers:
        material = answer["item"]
        if reason := why_failed(answer):
            failed.append({"material_id": material["id"], "reason": reason})
            continue
        search = Search(material["paragraphs"])
        for entry in answer["value"][field]:
            if agree(found := search.anywhere(entry["quote"])):
                rows.append({**entry, **_place(material, *found[0])})
            else:
                rejected.append({**entry, "material_id": material["id"]})
    return {"rows": rows, "rejected": rejected, "failed": failed}


def collect_evidence(
    *,
    answers: Sequence[Json],
    min_successful: int | None,
    keep_verified: bool,
    exact_paragraph: bool = False,
) -> Json:
    """Check each extracted quote against its paragraph, and number those that may be used.

    One rejected fact fails its whole material, unless `keep_verified`. With no `min_successful`,
    every material must have been read, and one must give evidence.
    """
    evidence: list[Json] = []
    rows = []
    for position, answer in enumerate(answers, start=1):
        material, failure = answer["item"], why_failed(answer)
        facts = [] if failure else answer["value"]["facts"]
        verified, rejected = _verify(material, facts, exact_paragraph)
        reason = failure or _why_unusable(verified, rejected, keep_verified)
        if reason is None:
            numbered = enumerate(verified, start=len(evidence) + 1)
            evidence += [{"id": f"e{number}", **fact} for number, fact in numbered]
        rows.append(
            {
                "position": position,
                "id": material["id"],
                "title": material["title"],
                "source_ref": material["sourceRef"],
                "used": reason is None,
                "reason": reason,
                "rejected": rejected,
                "blank_pages": material["blankPages"],
            }
        )
    missing = [row["id"] for row in rows if not row["used"]]
    used = len(rows) - len(missing)
    required = min_successful or 1
    coverage = {"used": used, "total": len(rows), "required": required, "missing": missing}
    unread = [] if min_successful else [each["item"]["id"] for each in answers if why_failed(each)]
    enough = used >= required and not unread
    return {
        "enough": enough,
        "shortfall": "" if enough else _shortfall(coverage, unread),
        "coverage": coverage,
        "materials": rows,
        "evidence": evidence,
    }


def assemble_brief(*, topic: str, dimensions: Sequence[str], collected: Json, report: Json) -> Json:
    """A brief's value. `report` is null when none was written."""
    if report is not None:  # A spec may leave out the assert, and still gets no unchecked brief.
        found = check_report(report=report, dimensions=dimensions, evidence=collected["evidence"])
        if problems := [problem for each in found.values() for problem in each]:
            raise Rejected(" ".join(problems))
    return {
        "topic": topic,
        "coverage": collected["coverage"],
        "materials": collected["materials"],
        "evidence": collected["evidence"],
        "report": report and _number_findings(report, dimensions, collected["evidence"]),
    }


def _place(material: Json, paragraph: Json, start: int, end: int) -> Json:
    return {
        "material_id": material["id"],
        "material": material["title"],
        "paragraph_id": paragraph["id"],
        "page": paragraph.get("page"),
        "source_part": paragraph.get("part"),
        "start": start,
        "end": end,
        "quote": paragraph["text"][start:end],
    }


def _verify(material: Json, facts: Sequence[Json], exact: bool) -> tuple[list[Json], list[Json]]:
    search = Search(material["paragraphs"])
    verified: dict[tuple[object, ...], Json] = {}
    rejected = []
    for fact in facts:
        statement = fact["statement"].strip()
        found = _source_of(fact, search, exact)
        if isinstance(found, str):
            claimed = {"paragraph_id": fact["paragraphId"], "quote": fact["quote"]}
            rejected.append({**claimed, "statement": statement, "reason": found})
        else:
            key = (found.paragraph["id"], found.start, found.end, statement)
            verified[key] = {**_place(material, *found), "statement": statement}
    return list(verified.values()), rejected


def _source_of(fact: Json, search: Search, exact: bool) -> Passage | str:
    """The one sentence that a fact quotes, or why there is none."""
    quote, named = fact["quote"], search.by_id.get(fact["paragraphId"])
    if not quote.strip():
        return "The quote is empty."
    if not fact["statement"].strip():
        return "The statement is empty."
    if found := named and search.within(named, quote):
        return found[0] if agree(found) else "The quote is in more than one sentence."
    if exact:
        return "The quote is not in the paragraph that it names."
    if not (found := search.anywhere(quote)):
        return "The quote is not in the material."
    return found[0] if len(found) == 1 else "The quote is in more than one sentence."


def _why_unusable(verified: list[Json], rejected: list[Json], keep_verified: bool) -> str | None:
    if rejected and not (keep_verified and verified):
        return f"{len(rejected)} of {len(verified) + len(rejected)} facts failed the quote check."
    if not verified:
        return "The model found no fact in it that bears on the topic."
    return None


def _shortfall(coverage: Json, unread: Sequence[str]) -> str:
    used = coverage["used"]
    lower = f", or lower the least number of usable materials to {used}" if used else ""
    if unread:
        return f"The model gave no usable answer on {', '.join(unread)}. Run it again{lower}."
    return (
        f"{used} of {coverage['total']} materials gave evidence, and {coverage['required']} must. "
        f"Supply text that bears on the topic in place of {', '.join(coverage['missing'])}{lower}."
    )


def _number_findings(report: Json, dimensions: Sequence[str], evidence: Sequence[Json]) -> Json:
    quotes = {each["id"]: each["quote"] for each in evidence}
    numbers = count(1)

    def finish(finding: Json) -> Json:
        cited = list(dict.fromkeys(finding["evidenceIds"]))
        text = finding["text"].strip()
        return {
            "id": f"f{next(numbers)}",
            "kind": finding["kind"],
            "text": text,
            "evidence_ids": cited,
            "unquoted_numbers": _unquoted_numbers(text, {each: quotes[each] for each in cited}),
        }

    written = {name_key(each["name"]): each["findings"] for each in report["dimensions"]}
    return {
        "title": " ".join(report["title"].split()),
        "conclusions": [finish(finding) for finding in report["conclusions"]],
        "dimensions": [
            {"name": name, "findings": [finish(finding) for finding in written[name_key(name)]]}
            for name in dimensions
        ],
    }


def _unquoted_numbers(text: str, quotes: dict[str, str]) -> list[str]:
    # Models repeat a citation in the text, and its digits are no claim.
    claim = re.sub(r"\be\d+\b", lambda word: "" if word[0] in quotes else word[0], text, flags=re.A)
    quoted = {_bare(number) for quote in quotes.values() for number in Tokenised(quote).numbers()}
    numbers = dict.fromkeys(Tokenised(claim).numbers())
    return [number for number in numbers if _bare(number) not in quoted]


def _bare(number: str) -> str:
    return _THOUSANDS_SEPARATOR.sub("", number)
