"""Finding the sentence that a quote comes from, in a whole material."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from .contracts import Json
from .quotes import find_quote
from .sentences import whole_sentence

_MOST_MATCHES = 50
"""A quote that occurs more often than this says nothing about where it is from."""
_NOT_SPELLING = re.compile(r"[\W_ʼ]+")


class Passage(NamedTuple):
    """A whole sentence or row."""

    paragraph: Json
    start: int
    end: int

    @property
    def text(self) -> str:
        return str(self.paragraph["text"][self.start : self.end])


class Search:
    def __init__(self, paragraphs: list[Json]) -> None:
        self._paragraphs = paragraphs
        self.by_id = {paragraph["id"]: paragraph for paragraph in paragraphs}

    def within(self, paragraph: Json, quote: str) -> list[Passage]:
        return _best(quote, _passages(paragraph, quote))

    def anywhere(self, quote: str) -> list[Passage]:
        """Only paragraphs that have the quote's letters in its order are searched closely."""
        letters = _letters(quote)
        likely = (paragraph for paragraph, own in self._lettered if letters in own)
        return _best(quote, (found for each in likely for found in _passages(each, quote)))

    @cached_property
    def _lettered(self) -> list[tuple[Json, str]]:
        return [(paragraph, _letters(paragraph["text"])) for paragraph in self._paragraphs]


def agree(passages: list[Passage]) -> bool:
    """Whether there is one, or they all say the same."""
    return len({" ".join(each.text.split()) for each in passages}) == 1


def _passages(paragraph: Json, quote: str) -> Iterator[Passage]:
    for span in find_quote(paragraph["text"], quote):
        yield Passage(paragraph, *whole_sentence(paragraph["text"], *span))


def _best(quote: str, found: Iterator[Passage]) -> list[Passage]:
    """Those of which the quote is the whole, if there are any, and else all."""
    distinct = {(each.paragraph["id"], each.start): each for each in islice(found, _MOST_MATCHES)}
    passages = list(distinct.values())
    letters = _letters(quote)
    return [each for each in passages if _letters(each.text) == letters] or passages


def _letters(text: str) -> str:
    return _NOT_SPELLING.sub("", unicodedata.normalize("NFKD", text))
