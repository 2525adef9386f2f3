"""The quotes in any workflow's value, each found again in the run's input.

A spec can end with any value, so a quote is shown as checked only if it is found here.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from watchbill.workflows.kernel.contracts import Json
from watchbill.workflows.kernel.search import Search

CONTEXT = 400
"""The most characters of a paragraph shown on each side of a quote."""
MOST_CITATIONS = 2000


@dataclass(frozen=True)
class Citation:
    id: str
    source: str
    place: str
    before: str
    quote: str
    """The whole sentence or row."""
    after: str


class Citations:
    def __init__(self, value: Json, snapshot: Json) -> None:
        self._sources = dict(_sources(snapshot or {}))
        self._found: dict[tuple[str, str], Citation | None] = {}
        for entry in _entries(value):
            if _key(entry) not in self._found and len(self._found) < MOST_CITATIONS:
                self._found[_key(entry)] = self._find(*_key(entry))
        self.all = [citation for citation in self._found.values() if citation]

    def of(self, entry: Json) -> Citation | None:
        return self._found.get(_key(entry)) if _has_a_quote(entry) else None

    def _find(self, named: str, quote: str) -> Citation | None:
        for name in [named] if named in self._sources else self._sources:
            for found in self._sources[name].anywhere(quote)[:1]:
                paragraph = found.paragraph
                before, after = surroundings(paragraph["text"], found.start, found.end)
                number = len(self._found) + 1
                return Citation(f"q{number}", name, _place(paragraph), before, found.text, after)
        return None


def surroundings(paragraph: str, start: int, end: int) -> tuple[str, str]:
    first, last = max(0, start - CONTEXT), end + CONTEXT
    before = ("…" if first else "") + paragraph[first:start]
    return before, paragraph[end:last] + ("…" if last < len(paragraph) else "")


def _sources(snapshot: Json) -> Iterator[tuple[str, Search]]:
    """Each material, and each input that is text."""
    for name, given in snapshot.items():
        if isinstance(given, str):
            texts = enumerate(given.split("\n\n"), start=1)
            yield name, Search([{"id": f"p{number}", "text": text} for number, text in texts])
        elif name == "materials" and isinstance(given, list):
            yield from (
                (each["id"], Search(each["paragraphs"])) for each in given if _is_split(each)
            )


def _is_split(material: Json) -> bool:
    match material:
        case {"id": str(), "paragraphs": list(paragraphs), "blankPages": list()}:
            return all(
                isinstance(each, dict) and {"id", "text"} <= each.keys() for each in paragraphs
            )
    return False


def _place(paragraph: Json) -> str:
    if "page" in paragraph:
        return f"page {paragraph['page']}"
    return str(paragraph.get("part", f"paragraph {paragraph['id'][1:]}"))


def _entries(value: Json) -> Iterator[Json]:
    if _has_a_quote(value):
        yield value
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _entries(each)


def _has_a_quote(value: Json) -> bool:
    return isinstance(value, dict) and isinstance(value.get("quote"), str)


def _key(entry: Json) -> tuple[str, str]:
    return str(entry.get("material_id", "")), entry["quote"]
