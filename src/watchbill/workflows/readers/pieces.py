"""What the reader of any format gives: paragraphs, their places, and what it could not read."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

Omitted = Literal[
    "attachment", "chart", "comments", "formulas", "hidden", "letters", "object", "page", "picture"
]


class Unread(NamedTuple):
    kind: Omitted
    where: str = ""
    """A name or a place. Left empty, it is the page or the part that is being read."""


@dataclass(frozen=True)
class Part:
    """The start of a slide, a sheet or a book's section."""

    name: str


class PageEnd:
    pass


Piece = str | Unread | Part | PageEnd
Pieces = Iterator[Piece]


class Encrypted(Exception):
    """The file needs a password, or is copy-protected."""


class TooLarge(Exception):
    """Its text says which limit the file passes, as in "has over 10 parts"."""


def one_line(text: str) -> str:
    return " ".join(text.split())
