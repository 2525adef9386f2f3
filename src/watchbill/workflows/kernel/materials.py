"""Normalising a brief's input: limits, explicit defaults, and numbered paragraphs."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

from .contracts import InvalidInput, Json

TOPIC_LANGUAGE = "the language of the topic"
PAGE_END = "\f"


@dataclass(frozen=True)
class Limits:
    """Sizes are in code points, counted once line ends are unified."""

    materials: int
    each: int
    together: int
    dimensions: int
    remedy: str


def normalise_materials(inputs: Json, limits: Limits) -> Json:
    """The snapshot that a program sees, made from input that has passed its contract."""
    topic = _one_line(inputs["topic"])
    if not topic:
        raise InvalidInput("no-topic", "The topic is empty.", "Say what the brief should answer.")
    materials = [{**each, "text": _unify(each["text"])} for each in inputs["materials"]]
    _check_sizes(materials, limits)
    normalised = [_normalise(material) for material in materials]
    _refuse_repeats("material id", (material["id"] for material in normalised))
    return {
        "topic": topic,
        "dimensions": _dimensions(inputs["dimensions"], limits),
        "language": _one_line(inputs.get("language", "")) or TOPIC_LANGUAGE,
        "minSuccessful": _threshold(inputs.get("minSuccessful", len(materials)), len(materials)),
        "materials": normalised,
    }


def name_key(name: str) -> str:
    """What two spellings of one name have in common."""
    return _one_line(unicodedata.normalize("NFKC", name)).casefold()


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _unify(text: str) -> str:
    unified = re.sub("\r\n?|[\x85\u2028]", "\n", text.removeprefix("\ufeff"))
    return unified.replace("\u2029", "\n\n")


def _check_sizes(materials: list[Json], limits: Limits) -> None:
    if not materials:
        raise InvalidInput("no-materials", "There is no material.", "Give at least one.")
    excesses = []
    if len(materials) > limits.materials:
        excesses.append(f"There are {len(materials)} materials; the limit is {limits.materials}.")
    for material in materials:
        if (size := len(material["text"])) > limits.each:
            name = material.get("sourceRef") or material["id"]
            excesses.append(f"{name} has {size:,} characters; the limit is {limits.each:,}.")
    if (total := sum(len(material["text"]) for material in materials)) > limits.together:
        excesses.append(
            f"The materials have {total:,} characters together; the limit is {limits.together:,}."
        )
    if excesses:
        raise InvalidInput("input-too-large", "\n".join(excesses), limits.remedy)


def _normalise(material: Json) -> Json:
    identifier = _one_line(material["id"])
    pages = material["text"].split(PAGE_END)
    paged = len(pages) > 1
    if paged and not pages[-1].strip():
        pages.pop()
    paragraphs: list[Json] = []
    for number, page in enumerate(pages, start=1):
        for text in _paragraphs(page):
            place = {"page": number} if paged else {}
            paragraphs.append({"id": f"p{len(paragraphs) + 1}", **place, "text": text})
    if not paragraphs:
        message = f"Material {identifier!r} is empty."
        raise InvalidInput("empty-material", message, "Give its text, or leave it out.")
    return {
        "id": identifier,
        "title": _one_line(material["title"]) or identifier,
        "sourceRef": material.get("sourceRef", ""),
        "paragraphs": paragraphs,
        "blankPages": [number for number, page in enumerate(pages, start=1) if not page.strip()],
    }


def _paragraphs(text: str) -> list[str]:
    """Blank lines part paragraphs. Other line ends stay, since lists and tables need them."""
    lines = [line.strip() for line in text.split("\n")]
    return ["\n".join(group) for filled, group in groupby(lines, key=bool) if filled]


def _dimensions(typed: list[str], limits: Limits) -> list[str]:
    dimensions = [_one_line(name) for name in typed]
    remedy = f"Name 1 to {limits.dimensions} things to compare, such as cost and risk."
    if not 1 <= len(dimensions) <= limits.dimensions:
        raise InvalidInput("bad-dimensions", f"There are {len(dimensions)} dimensions.", remedy)
    if not all(dimensions):
        raise InvalidInput("bad-dimensions", "A dimension is empty.", remedy)
    _refuse_repeats("dimension", map(name_key, dimensions))
    return dimensions


def _refuse_repeats(what: str, names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            message = f"The {what} {name!r} is given {count} times."
            raise InvalidInput("repeated-name", message, "Give each one once.")


def _threshold(wanted: int, available: int) -> int:
    if not 1 <= wanted <= available:
        raise InvalidInput(
            "bad-threshold",
            f"The least number of usable materials is set to {wanted}, and {available} are given.",
            f"Choose a number from 1 to {available}.",
        )
    return int(wanted)
