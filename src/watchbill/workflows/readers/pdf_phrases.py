"""From a PDF's glyphs to phrases, which are runs of words with no wide gap, and to lines.

All text has been turned upright: x grows along a line, and y down the page. Distances are judged in
multiples of the type's size.
"""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter
from statistics import median_high
from typing import NamedTuple

Point = tuple[float, float]

WIDE_GAP = 0.85

_LEADER = re.compile(r"(?: ?\.){5,}+ ?")
_RAISED = str.maketrans("0123456789+-−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻")
_ACCENTS = dict(zip("`´ˆ˜¨ˇ˚", "\u0300\u0301\u0302\u0303\u0308\u030c\u030a", strict=True))
_UNSPACED = re.compile("[\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef]")
_RIGHT_TO_LEFT = "\u0590-\u065f\u066e-\u06ef\u06fa-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"


class Glyph(NamedTuple):
    text: str
    left: float
    right: float
    baseline: float
    size: float
    angle: int
    order: int
    """Its place in the order in which the file draws."""


@dataclass(frozen=True)
class Phrase:
    text: str
    left: float
    right: float
    baseline: float
    size: float
    order: int
    glyphs: tuple[Glyph, ...] = ()
    """A ruled table, which takes its place on the page as one phrase, has none."""
    depth: float = 0
    """How far such a table reaches below its baseline."""


Line = list[Phrase]


def upright(point: Point, angle: int) -> Point:
    cosine, sine = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    x, y = point
    return round(x * cosine + y * sine, 3), round(x * sine - y * cosine, 3)


def phrases_of(glyphs: Iterable[Glyph]) -> list[Phrase]:
    """Glyphs join in the order of drawing, so that two texts which overlap do not interleave."""
    runs: list[list[Glyph]] = []
    spaced = False
    for glyph in _drawn_once(glyphs):
        if glyph.text.isspace():
            spaced = True
        elif runs and _follows(runs[-1][-1], glyph):
            # A space may be drawn with no room of its own, and then it parts nothing.
            apart = spaced and glyph.left - runs[-1][-1].right > 0.04 * glyph.size
            runs[-1].append(glyph._replace(text=f" {glyph.text}") if apart else glyph)
            spaced = False
        else:
            runs.append([glyph])
            spaced = False
    return [phrase for phrase in map(_phrase, runs) if phrase.text.strip("\ufffd ")]


def lines_of(phrases: Iterable[Phrase]) -> list[Line]:
    """From the top down, each from left to right, with phrases that nearly touch made one."""
    lines: list[Line] = []
    anchor = None
    for phrase in sorted(phrases, key=attrgetter("baseline")):
        if anchor and anchor.glyphs and phrase.glyphs and are_level(anchor, phrase):
            lines[-1].append(phrase)
            anchor = max(anchor, phrase, key=attrgetter("size"))
        else:
            lines.append([phrase])
            anchor = phrase
    return [_closed_up(sorted(line, key=attrgetter("left"))) for line in lines]


def are_level(one: Phrase | Glyph, other: Phrase | Glyph) -> bool:
    small, large = sorted((one.size, other.size))
    return abs(one.baseline - other.baseline) < min(0.55 * large, 0.9 * small)


def joined(texts: Iterable[str]) -> str:
    """The lines of a cell as one. Chinese wraps anywhere, and has no space to restore."""
    whole = ""
    for text in texts:
        unspaced = _UNSPACED.match(whole[-1:]) and _UNSPACED.match(text)
        whole += text if unspaced or re.search(r"(^|\w-)\Z", whole[-2:]) else f" {text}"
    return whole


def _drawn_once(glyphs: Iterable[Glyph]) -> Iterator[Glyph]:
    """Bold type and shadows are faked by drawing the same glyph again, a little aside."""
    seen: dict[tuple[str, int], list[Glyph]] = defaultdict(list)
    for glyph in glyphs:
        band = round(glyph.baseline / 4)
        reach = max(0.45 * (glyph.right - glyph.left), 0.01)
        if not any(
            abs(other.left - glyph.left) < reach
            and abs(other.baseline - glyph.baseline) < 0.2 * glyph.size
            for near in (band - 1, band, band + 1)
            for other in seen.get((glyph.text, near), ())
        ):
            seen[glyph.text, band].append(glyph)
            yield glyph


def _follows(last: Glyph, glyph: Glyph) -> bool:
    size = max(last.size, glyph.size)
    onward = last.left - 0.3 * size <= glyph.left < last.right + WIDE_GAP * size
    return onward and are_level(last, glyph)


def _closed_up(line: Line) -> Line:
    groups = [[line[0]]]
    for last, phrase in pairwise(line):
        gap = (phrase.left - last.right) / max(last.size, phrase.size)
        if -0.5 < gap < WIDE_GAP:
            groups[-1].append(phrase)
        else:
            groups.append([phrase])
    return [
        _phrase([glyph for each in group for glyph in each.glyphs]) if group[1:] else group[0]
        for group in groups
    ]


def _phrase(glyphs: Sequence[Glyph]) -> Phrase:
    size = median_high(glyph.size for glyph in glyphs)
    baseline = median_high(glyph.baseline for glyph in glyphs if glyph.size == size)
    text = _in_logical_order(" ".join("".join(_spelt(glyphs, size)).split()))
    text = _LEADER.sub(" ", text).strip() or text
    right = max(glyph.right for glyph in glyphs)
    return Phrase(text, glyphs[0].left, right, baseline, size, glyphs[0].order, tuple(glyphs))


def _spelt(glyphs: Sequence[Glyph], size: float) -> list[str]:
    """A PDF only draws an exponent or a note's number higher, so 10² would read 102."""
    texts: list[str] = []
    base = next(glyph for glyph in glyphs if glyph.size == size)
    for last, glyph in pairwise([glyphs[0]._replace(text=" "), *glyphs]):
        gap = (glyph.left - last.right) / max(last.size, glyph.size)
        if glyph.size < 0.9 * base.size and base.baseline - glyph.baseline > 0.2 * base.size:
            glyph = glyph._replace(text=glyph.text.translate(_RAISED))
        else:
            base = glyph
        if gap < -0.2 and last.text[-1] in _ACCENTS and glyph.text.isalpha():  # As TeX writes é.
            letter = glyph.text.replace("ı", "i") + _ACCENTS[last.text[-1]]
            texts[-1] = texts[-1][:-1] + unicodedata.normalize("NFC", letter)
            continue
        unspaced = _UNSPACED.match(last.text[-1]) and _UNSPACED.match(glyph.text)
        texts.append(f" {glyph.text}" if gap > 0.15 and not unspaced else glyph.text)
    return texts


def _in_logical_order(text: str) -> str:
    """Hebrew and Arabic are drawn from left to right too, which is backwards."""
    if len(re.findall(f"[{_RIGHT_TO_LEFT}]", text)) * 2 <= sum(map(str.isalpha, text)):
        return re.sub(f"[{_RIGHT_TO_LEFT}]+( [{_RIGHT_TO_LEFT}]+)*", _reversed, text)
    other = rf"[^\W{_RIGHT_TO_LEFT}]+"
    return re.sub(rf"{other}([ .,:/-]{other})*", _reversed, text[::-1])


def _reversed(found: re.Match[str]) -> str:
    return found[0][::-1]
