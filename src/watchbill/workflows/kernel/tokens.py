"""Text as the words, numbers and signs that it says, whatever way it is set.

Each character is first folded to its plain form and given a *shape*, one character that names its
class. The patterns here run over shapes, so each holds for every script. None of them backtracks
over more than one token, which keeps the time linear.

    a  letter of a spaced script    0  digit                n  raised digit, fraction
    u  letter of an unspaced one    c  Chinese numeral      m  combining mark
    -  hyphen                       =  long dash            s  minus sign
    ,  may stand between digits     $  currency sign        d  Chinese decimal point
    p  anything else                . ' ^ / + ± space and newline: themselves
"""

import re
import unicodedata
from collections.abc import Container
from functools import lru_cache
from typing import NamedTuple

_SOFT_HYPHEN = "\u00ad"
_LONG_DASHES = "\u2014\u2015\ufe58"
_MINUS_SIGNS = "\u2212\u02d7\u2796"
_LINE_ENDS = "\n\r\x0b\x0c\x85\u2028\u2029"
_CHINESE_NUMERALS = "〇零一二两兩三四五六七八九十百千万萬亿億负負壹贰貳叁參肆伍陆陸柒捌玖拾佰仟"
_DIRECTION_MARKS = "\u061c\u200e\u200f\u202a\u202b\u202c\u2066\u2067\u2068\u2069"
_PLAIN_FORMS = {
    "-": "\u2010\u2011\u2012\u2013\u2043\u05be\ufe63" + _MINUS_SIGNS + _LONG_DASHES,
    "'": "‘’‚‛ʼ´‹›『』",
    '"': "“”„‟«»「」",
    ".": "。",
    ",": "、",
    "[": "【",
    "]": "】",
    "": _SOFT_HYPHEN + "\u200b\u2060\ufeff\ufe0e\ufe0f" + _DIRECTION_MARKS,
}
_PLAIN = {fancy: plain for plain, forms in _PLAIN_FORMS.items() for fancy in forms}

# NFKC on everything would turn 10² into 102. These are the micro sign, ligatures, the ellipsis,
# wide and narrow forms, and what PDFs give for Chinese and Arabic: radicals and joined forms.
_MERELY_TYPESET = re.compile(
    "[\u00b5\u0132\u0133\u2026\u2f00-\u2fd5\ufb00-\ufdff\ufe70-\ufefc\uff01-\uffee]"
)
_UNSPACED = re.compile(
    "[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u2e80-\u312f\u31a0-\u9fff\uf900-\ufaff"
    "\U00020000-\U0003ffff]"
)

_TOKEN = re.compile(
    r"""
      (?P<word> a[am]*+ (?: -\s++ a[am]*+ )*+ )
    | (?P<number>
        (?: (?<![a0nms=-]) [-=s] \$? )?         # A sign, unless it joins what stands before it.
        (?: (?<![a0nmucd.]) \. )?
        (?: 0{1,3} (?: \s++ 000(?!0) )++ | 0++ )  # 1 000 000 is one number.
        (?: [.,'/] 0++ )*+
      )
    | \S m*+
    """,
    re.VERBOSE,
)
_UNBREAKABLE = (
    re.compile(r"[a0nm]++(?:(?:-[ ]*+\n\s*+|\^[-s]?|[-s'])[a0nm]++)*+"),  # non-toxic, 10^-2
    re.compile(r"[0c]++(?:d[0c]++)?"),  # 3万, 三点五
    re.compile(r"[s±]\s*+\S|-n"),  # Unlike a hyphen, a minus sign is never a bullet or a pause.
    re.compile(r"(?<![a0nm])[-s](?:a{0,3}\$|a{1,3}\.?)\s?0"),  # -US$5, -€ 5, -USD 5
    re.compile(r"0[.,]000(?: 000(?!0))*+(?: 00?(?!0))?"),  # 0.000 001, 3.141 59
    re.compile(r"0a\+0"),  # 1e+5
    re.compile(r"0 (?:n|0/00?(?![0/]))"),  # 1 ½, 1 1/2
)
_NEXT_ROW = re.compile(r"\S[ ]*+\n\s*+p")
"""The bars between a table's cells say nothing, but no quote may slip into the next row."""
_LONGEST_NORMALISED = 1000
_SHAPE_RUN = re.compile(r"-|[am]+")


class Token(NamedTuple):
    text: str
    start: int
    end: int


class Tokenised:
    """One text. Positions are in its folded form until `original_span` maps them back."""

    def __init__(self, text: str) -> None:
        pieces = []
        shapes = []
        self._origins: list[int] = []
        for index, character in enumerate(text):
            # At the end of a line a soft hyphen is printed, like any other that breaks a word.
            printed = character == _SOFT_HYPHEN and text[index + 1 : index + 2].isspace()
            piece, shape = _fold("-" if printed else character)
            pieces.append(piece)
            shapes.append(shape)
            self._origins += [index] * len(piece)
        self._folded = "".join(pieces)
        self._shape = "".join(shapes)
        bars = {each.start() for each in re.finditer(r"\|", self._folded)}
        bars -= {each.end() - 1 for each in _NEXT_ROW.finditer(self._shape)}
        found = (each for each in _TOKEN.finditer(self._shape) if each.start() not in bars)
        self._found = [(each.lastgroup, *each.span()) for each in found]
        self._inside = bytearray(len(self._shape) + 1)
        for pattern in _UNBREAKABLE:
            for each in pattern.finditer(self._shape):
                self._inside[each.start() + 1 : each.end()] = b"\1" * (len(each[0]) - 1)

    def words(self) -> set[str]:
        """Every word, with those that are broken across lines made whole."""
        return {self._whole(start, end) for kind, start, end in self._found if kind == "word"}

    def numbers(self) -> list[str]:
        return [self._text(start, end) for kind, start, end in self._found if kind == "number"]

    def tokens(self, joinable: Container[str]) -> list[Token]:
        """The tokens. A broken word is one token if it is `joinable`, and else keeps its hyphen."""
        tokens = []
        for kind, start, end in self._found:
            if kind != "word" or "-" not in self._shape[start:end]:
                tokens.append(Token(self._text(start, end), start, end))
            elif (whole := self._whole(start, end)) in joinable:
                tokens.append(Token(whole, start, end))
            else:
                parts = _SHAPE_RUN.finditer(self._shape, start, end)
                tokens += [Token(self._text(*part.span()), *part.span()) for part in parts]
        return tokens

    def can_cut(self, position: int) -> bool:
        """False inside what reads as one word or number, such as non-toxic, can't or 三十."""
        return not self._inside[position]

    def original_span(self, start: int, end: int) -> tuple[int, int]:
        return self._origins[start], self._origins[end - 1] + 1

    def _text(self, start: int, end: int) -> str:
        text = " ".join(self._folded[start:end].split())
        # Sorting a run of combining marks takes quadratic time, and no real word is this long.
        return unicodedata.normalize("NFD", text) if len(text) <= _LONGEST_NORMALISED else text

    def _whole(self, start: int, end: int) -> str:
        return self._text(start, end).replace("- ", "")


@lru_cache(maxsize=16384)
def _fold(character: str) -> tuple[str, str]:
    """A character's plain form, and a shape of the same length."""
    if character.isspace():
        return " ", "\n" if character in _LINE_ENDS else " "
    if _MERELY_TYPESET.match(character):
        character = unicodedata.normalize("NFKC", character)
    plain = "".join(_PLAIN.get(each, each) for each in character)
    if character in _LONG_DASHES:
        return plain, "="
    if character in _MINUS_SIGNS:
        return plain, "s"
    if character in "。、":
        return plain, "p"  # Unlike their plain forms, these never stand inside a number.
    return plain, "".join(map(_shape_of, plain))


def _shape_of(character: str) -> str:
    category = unicodedata.category(character)
    if character in "-.'^/+± ":
        return character
    if character in ",:⁄·٫٬":
        return ","
    if character in "点點":
        return "d"
    if character in _CHINESE_NUMERALS:
        return "c"
    if category.startswith("M") or character in "\u200c\u200d":
        return "m"
    if category == "Nd":
        return "0"
    if category.startswith("N") or character in "⁺⁻₊₋":
        return "n"
    if category.startswith("L") or character == "_":
        return "u" if _UNSPACED.match(character) else "a"
    return "$" if category == "Sc" else "p"
