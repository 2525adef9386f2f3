"""What a run's record keeps of its reading: what was left unread, and what was fetched."""

from collections import defaultdict
from collections.abc import Iterable

from watchbill.base.records import Record

_MOST_PLACES = 20
_SENTENCES = {
    "attachment": "Attachments were not read",
    "chart": "Charts were not read",
    "comments": "Comments were not read",
    "file": "This file was not read",
    "files": "Files of other kinds, and links that lead out, were not read",
    "formulas": "Some formulas have no saved result",
    "hidden": "Hidden sheets or slides were not read",
    "letters": "Some characters could not be read",
    "object": "Embedded objects were not read",
    "page": "No text could be read",
    "picture": "Pictures were not read",
}


class Unread(Record):
    source: str
    """The file, folder or URL."""
    kind: str
    where: str = ""
    """A place such as "page 2", a name, or for a whole file the reason."""


class Download(Record):
    url: str
    file: str
    """Its name in the run's folder."""
    sha256: str


def in_words(unread: Iterable[Unread]) -> list[tuple[str, str, str]]:
    """For each source and kind: the source, a sentence with no full stop, and the places."""
    places: dict[tuple[str, str], list[str]] = defaultdict(list)
    for each in unread:
        places[each.source, each.kind] += [each.where] if each.where else []
    rows = []
    for (source, kind), found in places.items():
        more = [f"+{len(found) - _MOST_PLACES:,}"] if found[_MOST_PLACES:] else []
        rows.append((source, _SENTENCES.get(kind, kind), ", ".join(found[:_MOST_PLACES] + more)))
    return rows
