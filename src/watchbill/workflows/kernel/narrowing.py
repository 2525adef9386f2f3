"""Stricter schemas, for a small model whose decoding is constrained.

Such a model invents whenever it may write freely, and offered every sentence it takes the first
few. So it writes nothing: it chooses among the sentences that share most words with a dimension or
the topic. Whatever fits a narrowed schema fits the task's own, and is checked like any answer.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from .contracts import Json
from .schemas import exactly, record

_MOST_OFFERED = 8
_MOST_CONCLUSIONS = 4
_LONGEST_SENTENCE = 500
_STEM = 4

_SENTENCE_END = re.compile(
    r"(?<=[.!?])\s++(?=[^a-z0-9])|(?<=[。！？])(?![”」）])|\n(?=[-*+|] |\d+\. )"
)
_FILLER = re.compile(
    "an?|and|are|at|best|can|do|does|for|from|how|in|is|it|of|on|or|our|should|that|the|this|to|"
    "we|what|when|which|who|why|with"
)


def own_sentences(inputs: Mapping[str, Json]) -> Json:
    """For extraction: a sentence for each dimension that is mentioned, and one for the topic."""
    facts = list(_facts(inputs["paragraphs"]))
    facts = [fact for fact in facts if len(fact["quote"]) <= _LONGEST_SENTENCE] or facts
    offers = [_closest(facts, dimension) for dimension in inputs["dimensions"]]
    offers.append(_closest(facts, inputs["topic"]))
    return record({"facts": exactly([_one_of(offer) for offer in offers if offer])})


def real_evidence(inputs: Mapping[str, Json]) -> Json:
    """For synthesis: each finding is one piece of evidence, word for word, under its own id."""
    grouped = groupby(inputs["evidence"], key=lambda each: each["material_id"])
    by_material = [list(evidence) for _, evidence in grouped]

    def one_for_each_material(subject: str) -> list[Json]:
        offers = [_closest(evidence, subject) for evidence in by_material]
        return [_one_of([_finding(each) for each in offer]) for offer in offers if offer]

    dimensions = []
    for name in inputs["dimensions"]:
        findings = one_for_each_material(name) or [_one_of([_gap(name)])]
        dimensions.append(record({"name": {"const": name}, "findings": exactly(findings)}))
    anything = _one_of([_finding(each) for each in inputs["evidence"][:_MOST_OFFERED]])
    conclusions = one_for_each_material(inputs["topic"])[:_MOST_CONCLUSIONS] or [anything]
    return record(
        {
            "dimensions": exactly(dimensions),
            "conclusions": exactly(conclusions),
            "title": {"const": inputs["topic"]},
        }
    )


def _facts(paragraphs: Sequence[Json]) -> Iterator[Json]:
    """Each sentence as a fact. Its statement keeps the subheading that it stands under."""
    subheading = ""
    for paragraph in paragraphs:
        text = paragraph["text"]
        if re.match("#+ ", text):
            heading, _, text = text.partition("\n")
            subheading = f"{heading.lstrip('# ')}: " if heading.startswith("##") else ""
        for sentence in _SENTENCE_END.split(text):
            if quote := " ".join(sentence.split()):
                statement = subheading + quote.removeprefix("- ").removeprefix("* ")
                yield {"paragraphId": paragraph["id"], "quote": quote, "statement": statement}


def _closest(facts: Sequence[Json], subject: str) -> list[Json]:
    """The facts that share most words with the subject, if any shares one."""
    words = [word for word in re.findall(r"\w+", subject.casefold()) if not _FILLER.fullmatch(word)]
    stems = [re.compile(f"(?<![a-z]){re.escape(word[:_STEM])}") for word in words]
    scores = [
        sum(1 for stem in stems if stem.search(fact["statement"].casefold())) for fact in facts
    ]
    best = max([1, *scores])
    closest = [fact for fact, score in zip(facts, scores, strict=True) if score == best]
    return closest[:_MOST_OFFERED]


def _finding(evidence: Json) -> Json:
    return {"kind": "fact", "text": evidence["statement"], "evidenceIds": [evidence["id"]]}


def _gap(dimension: str) -> Json:
    text = f"No quote mentions “{dimension}”. Add a material that does, or try the sources' word."
    return {"kind": "recommendation", "text": text, "evidenceIds": []}


def _one_of(choices: Sequence[Json]) -> Json:
    constants = [{key: {"const": value} for key, value in each.items()} for each in choices]
    return {"anyOf": [record(fields) for fields in constants]}
