"""Finding words in text, whatever the script, the letter case or the Unicode form."""

import unicodedata
from bisect import bisect_left
from dataclasses import dataclass

from watchbill.base.records import Record

_STRIDE = 500
_BEFORE, _AFTER = 60, 160


def fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    # Turkish has two letters i, and each shares one of its cases with the English one.
    return folded.replace("i\u0307", "i").replace("\u0131", "i")


class Passage(Record):
    """A match with the text round it, on one line."""

    before: str
    match: str
    after: str


@dataclass(frozen=True)
class Words:
    """What was asked for. A text matches if it holds each word, also as part of a longer one."""

    folded: tuple[str, ...]

    @classmethod
    def of(cls, typed: str) -> "Words":
        return cls(tuple(fold(typed).split()))

    def are_in(self, text: str) -> bool:
        folded = fold(text)
        return all(word in folded for word in self.folded)

    def passage_of(self, text: str) -> Passage | None:
        """Round the first of the words that it holds."""
        folded = fold(text)
        word = next((word for word in self.folded if word in folded), None)
        if word is None:
            return None
        at = folded.index(word)
        start, end = _unfolded(text, at + 1) - 1, _unfolded(text, at + len(word))
        while end < len(text) and unicodedata.combining(text[end]):
            end += 1
        before = "…" * (start > _BEFORE) + text[max(0, start - _BEFORE) : start]
        after = text[end : end + _AFTER] + "…" * (len(text) > end + _AFTER)
        return Passage(
            before=before.replace("\n", " "), match=text[start:end], after=after.replace("\n", " ")
        )


def _unfolded(text: str, length: int) -> int:
    """How much of a text folds to this length. Folding splits some letters, and joins others."""
    start = 0
    while start < len(text) and (size := len(fold(text[start : start + _STRIDE]))) < length:
        start, length = start + _STRIDE, length - size
    rest = text[start : start + _STRIDE]
    return start + bisect_left(range(len(rest)), length, key=lambda end: len(fold(rest[:end])))
