"""Normalisers: limits, explicit defaults, and numbered paragraphs.

Each takes inputs that have passed their contract, and returns them with some fields replaced.

A material is only text, so its places are marked in it. `PAGE_END` ends a page. A line of its own
that opens with `PART` names what follows, as a kind and a name: "slide 3", "sheet Costs", "section
Preface". A table's row is one line that opens with "| ".
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby

from .contracts import InvalidInput, Json

TOPIC_LANGUAGE = "the language of the topic"
PAGE_END = "\f"
PART = "\x01"


def split_materials(
    *,
    inputs: Json,
    max_materials: int,
    max_each: int,
    max_together: int,
    require_all: bool = True,
    remedy: str = "Give less. Nothing is ever cut short.",
) -> Json:
    """Sizes are in code points, counted once line ends are unified."""
    materials = [{**each, "text": _unify(each["text"])} for each in inputs["materials"]]
    if not materials:
        raise InvalidInput("no-materials", "There is no material.", "Give at least one.")
    if excesses := list(_excesses(materials, max_materials, max_each, max_together)):
        raise InvalidInput("input-too-large", "\n".join(excesses), remedy)
    normalised = [_normalise(material) for material in materials]
    _refuse_repeats("material id", (material["id"] for material in normalised))
    wanted = inputs.get("minSuccessful", len(materials) if require_all else None)
    threshold = None if wanted is None else _threshold(wanted, len(materials))
    return {**inputs, "materials": normalised, "minSuccessful": threshold}


def tidy_question(*, inputs: Json, max_dimensions: int) -> Json:
    topic = _one_line(inputs["topic"])
    if not topic:
        raise InvalidInput("no-topic", "The topic is empty.", "Say what the brief should answer.")
    return {
        **inputs,
        "topic": topic,
        "dimensions": _dimensions(inputs["dimensions"], max_dimensions),
        "language": _one_line(inputs.get("language", "")) or TOPIC_LANGUAGE,
    }


def name_key(name: str) -> str:
    """What two spellings of one name have in common."""
    return _one_line(unicodedata.normalize("NFKC", name)).casefold()


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _unify(text: str) -> str:
    unified = re.sub("\r\n?|[\x85\u2028]", "\n", text.removeprefix("\ufeff"))
    return unified.replace("\u2029", "\n\n")


def _excesses(materials: list[Json], most: int, each: int, together: int) -> Iterator[str]:
    if len(materials) > most:
        yield f"There are {len(materials)} materials; the limit is {most}."
    for material in materials:
        if (size := len(material["text"])) > each:
            name = material.get("sourceRef") or material["id"]
            yield f"{name} has {size:,} characters; the limit is {each:,}."
    if (total := sum(len(material["text"]) for material in materials)) > together:
        yield f"The materials have {total:,} characters together; the limit is {together:,}."


def _normalise(material: Json) -> Json:
    identifier = _one_line(material["id"])
    pages = material["text"].split(PAGE_END)
    paged = len(pages) > 1
    if paged and not pages[-1].strip():
        pages.pop()
    paragraphs: list[Json] = []
    place: Json = {}
    for number, page in enumerate(pages, start=1):
        place |= {"page": number} if paged else {}
        for text in _paragraphs(page):
            if text.startswith(PART) and "\n" not in text:
                place["part"] = text.removeprefix(PART)
            else:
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


def _dimensions(typed: list[str], most: int) -> list[str]:
    dimensions = [_one_line(name) for name in typed]
    remedy = f"Name 1 to {most} things to compare, such as cost and risk."
    if not 1 <= len(dimensions) <= most:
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
