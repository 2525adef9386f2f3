"""Stricter schemas, for a small model whose decoding is constrained.

Such a model invents whenever it may write freely, and offered every sentence it takes the first
few. So in a brief it writes nothing: it chooses among the sentences that share most words with a
dimension or the topic. Every sentence is scored, and the model is shown those it may choose, so a
long material fits its context. Its answer is held to the task's own schema and checks all the same.
"""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter

from .contracts import Json
from .runtime import Inputs
from .schemas import exactly, record

_MOST_OFFERED = 5
_MOST_CONCLUSIONS = 4
_LONGEST_SENTENCE = 500
_LONGEST_TEXT = 300
_MOST_OFFERED_BYTES = 24_000
_SHORTEST_STEM = 4
_LONGEST_ENDING = 3
_LONGEST_HEADING = 30

_SENTENCE_END = re.compile(
    r"(?<=[.!?])\s++(?=[^a-z0-9])|(?<=[。！？])(?![”」）])|\n(?=[-*+|] |\d+\. )"
)
_FILLER = re.compile(
    "an?|and|are|at|best|can|do|does|for|from|how|in|is|it|of|on|or|our|should|that|the|this|to|"
    "we|what|when|which|who|why|with"
)


def quote_sentences(inputs: Inputs, schema: Json) -> tuple[Inputs, Json]:
    """For any task: a `quote` is a sentence of the source, and no array or text can run on."""
    paragraphs = [{"id": "", "text": text} for text in inputs.get("text", "").split("\n\n")]
    paragraphs += inputs.get("paragraphs", [])
    sentences = list(dict.fromkeys(fact["quote"] for fact in _facts(paragraphs)))
    fits = len(json.dumps(sentences, ensure_ascii=False).encode()) <= _MOST_OFFERED_BYTES
    return inputs, _bounded(schema, {"enum": sentences} if sentences and fits else None)


def _bounded(schema: Json, quote: Json) -> Json:
    if "properties" in schema:
        properties = {
            name: (quote if name == "quote" else None) or _bounded(part, quote)
            for name, part in schema["properties"].items()
        }
        return {**schema, "properties": properties}
    if "items" in schema:
        return {**schema, "items": _bounded(schema["items"], quote), "maxItems": _MOST_OFFERED}
    is_free_text = schema.get("type") == "string" and not schema.keys() & {"enum", "const"}
    return {**schema, "maxLength": _LONGEST_TEXT} if is_free_text else schema


def own_sentences(inputs: Inputs, schema: Json) -> tuple[Inputs, Json]:
    """For extraction: a sentence for each dimension that is mentioned, and one for the topic."""
    facts = list(_facts(inputs["paragraphs"]))
    facts = [fact for fact in facts if len(fact["quote"]) <= _LONGEST_SENTENCE] or facts
    offers: list[list[Json]] = []
    for subject in (*inputs["dimensions"], inputs["topic"]):
        offer = _closest(facts, subject)
        if offer and offer not in offers:
            offers.append(offer)
    shown = [
        {"id": fact["paragraphId"], "text": fact["quote"]} for offer in offers for fact in offer
    ]
    schema = record({"facts": exactly([{"enum": offer} for offer in offers])})
    return {**inputs, "paragraphs": shown}, schema


def real_evidence(inputs: Inputs, schema: Json) -> tuple[Inputs, Json]:
    """For synthesis: each finding is one piece of evidence, word for word, under its own id."""
    evidence = inputs["evidence"]
    by_material = [list(group) for _, group in groupby(evidence, itemgetter("material_id"))]

    def one_for_each_material(subject: str) -> list[Json]:
        offers = [_closest(group, subject) for group in by_material]
        return [_one_finding_of(offer) for offer in offers if offer]

    dimensions = []
    for name in inputs["dimensions"]:
        findings = one_for_each_material(name) or [{"const": _gap(name)}]
        dimensions.append(record({"name": {"const": name}, "findings": exactly(findings)}))
    conclusions = one_for_each_material(inputs["topic"]) or [_one_finding_of(evidence)]
    schema = record(
        {
            "dimensions": exactly(dimensions),
            "conclusions": exactly(conclusions[:_MOST_CONCLUSIONS]),
            "title": {"const": inputs["topic"]},
        }
    )
    shown = [{"id": each["id"], "text": each["statement"]} for each in evidence]
    return {**inputs, "evidence": shown}, schema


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
    starts = [word[: max(_SHORTEST_STEM, len(word) - _LONGEST_ENDING)] for word in words]
    stems = [re.compile(f"(?<![a-z]){re.escape(start)}") for start in starts]
    scores = [
        sum(1 for stem in stems if stem.search(fact["statement"].casefold())) for fact in facts
    ]
    best = max([1, *scores])
    closest = [fact for fact, score in zip(facts, scores, strict=True) if score == best]
    # A whole sentence says more than a heading or a line of the contents.
    sentences = [fact for fact in closest if _is_sentence(fact["statement"])]
    return (sentences or closest)[:_MOST_OFFERED]


def _is_sentence(text: str) -> bool:
    return text.endswith("。") or (text.endswith(".") and len(text) > _LONGEST_HEADING)


def _one_finding_of(evidence: Sequence[Json]) -> Json:
    findings = [
        {"kind": "fact", "text": each["statement"], "evidenceIds": [each["id"]]}
        for each in evidence
    ]
    return {"enum": findings}


def _gap(dimension: str) -> Json:
    text = f"No quote mentions “{dimension}”. Add a material that does, or try the sources' word."
    return {"kind": "recommendation", "text": text, "evidenceIds": []}
