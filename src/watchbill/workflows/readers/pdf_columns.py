"""The order in which to read a PDF's page: down each column of text, but across a table's rows.

Both are phrases on either side of a gutter. They are told apart by what the phrases look like,
whether they stand level, and the order in which the file draws them. That order alone will not do,
since some files draw a table column by column, and some a page of two columns line by line.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from itertools import groupby, pairwise
from operator import attrgetter
from statistics import median

from .pdf_phrases import Line, Phrase, are_level, lines_of

_MOST_GUTTERS = 12
_MOST_CUTS = 30
_PASSAGE = 5
_LONG = 9
"""The least width of a line of prose, in multiples of its type's size."""


class _Reading(Enum):
    DOWN = auto()
    ACROSS = auto()
    EITHER = auto()


def in_reading_order(phrases: Sequence[Phrase], cuts: int = _MOST_CUTS) -> list[list[Line]]:
    """The page as blocks of lines, each of which is read from the top down."""
    found = [(each, gutter) for gutter in _gutters(phrases) for each in _columns(phrases, gutter)]
    if not (found and cuts):
        return [lines_of(phrases)] if phrases else []
    within, gutter = max(found, key=lambda each: len(each[0]))
    taken, top = set(map(id, within)), min(phrase.baseline for phrase in within)
    rest = [phrase for phrase in phrases if id(phrase) not in taken]
    above = [phrase for phrase in rest if phrase.baseline <= top]
    below = [phrase for phrase in rest if phrase.baseline > top]
    parts = (above, *_sides(within, gutter), below)
    return [block for part in parts for block in in_reading_order(part, cuts - 1)]


def _gutters(phrases: Sequence[Phrase]) -> list[float]:
    """Just left of where several phrases start."""
    starts = Counter(round(phrase.left / 2) * 2 for phrase in phrases)
    margin = min(starts, default=0) + 30
    common = [left for left, count in starts.most_common() if count > 1 and left > margin]
    return [left - 3 for left in common[:_MOST_GUTTERS]]


def _sides(phrases: Sequence[Phrase], gutter: float) -> tuple[list[Phrase], list[Phrase]]:
    return [p for p in phrases if p.left < gutter], [p for p in phrases if p.left >= gutter]


def _columns(phrases: Sequence[Phrase], gutter: float) -> Iterator[list[Phrase]]:
    """Each stretch of the page in which the gutter parts two columns of text."""

    def crosses(band: list[Phrase]) -> bool:
        return any(phrase.left < gutter < phrase.right for phrase in band)

    for crossed, bands in groupby(_bands(phrases, gap=-0.2), key=crosses):
        if crossed:
            continue
        sections = _bands([phrase for band in bands for phrase in band], gap=1)
        judged = [(section, _reading(*_sides(section, gutter))) for section in sections]
        for across, group in groupby(judged, key=lambda each: each[1] is _Reading.ACROSS):
            stretch = list(group)
            within = [phrase for section, _ in stretch for phrase in section]
            readings = [_reading(*_sides(within, gutter)), *(each for _, each in stretch)]
            if not across and _Reading.DOWN in readings:
                yield within


def _bands(phrases: Sequence[Phrase], gap: float) -> list[list[Phrase]]:
    """Cut wherever a blank strip of that height, in type sizes, runs from side to side."""
    bands: list[list[Phrase]] = []
    bottom = float("-inf")
    for phrase in sorted(phrases, key=lambda phrase: phrase.baseline - phrase.size):
        if phrase.baseline - phrase.size - bottom > gap * phrase.size:
            bands.append([])
        bands[-1].append(phrase)
        bottom = max(bottom, phrase.baseline + phrase.depth)
    return bands


def _reading(left: Sequence[Phrase], right: Sequence[Phrase]) -> _Reading:
    if not (left and right):
        return _Reading.EITHER
    sides = [_by_line(left), _by_line(right)]
    fewer, more = sorted(sides, key=len)
    drawn = sorted([(p.order, 0) for p in left] + [(p.order, 1) for p in right])
    switches = sum(one[1] != other[1] for one, other in pairwise(drawn))
    if len(fewer) < 3:
        # Two lines that the file draws in one go are one row. If they are far apart in the order
        # of drawing, each belongs to its own column.
        ends = {p.glyphs[-1].order for p in left if p.glyphs}
        adjacent = any(p.order - step in ends for p in right for step in (1, 2, 3))
        if len(fewer) == 2 and switches == 1 and all(_flows(side) for side in sides):
            return _Reading.DOWN
        return _Reading.ACROSS if adjacent and _level(fewer, more) else _Reading.EITHER
    if switches > max(3, len(fewer) / 2) or switches >= 2 * len(fewer) - 1:
        down = all(map(_flows, sides)) and len(fewer) > 3
    else:
        beside_prose = any(map(_has_passage, sides)) and len(fewer) > len(more) / 2
        # The short lines of a header are often centred between those of their neighbours.
        is_wide = sum(p.right - p.left > 2 * _LONG * p.size for p in fewer + more) > 1
        staggered = _level(fewer, more, 0.25) < 0.75 if is_wide else _level(fewer, more) < 0.5
        down = all(map(_is_prose, sides)) or beside_prose or staggered
    return _Reading.DOWN if down else _Reading.ACROSS


def _by_line(phrases: Sequence[Phrase]) -> list[Phrase]:
    """The widest phrase of each line."""
    lines: list[list[Phrase]] = []
    for phrase in sorted(phrases, key=attrgetter("baseline")):
        if not (lines and are_level(lines[-1][0], phrase)):
            lines.append([])
        lines[-1].append(phrase)
    return [max(line, key=lambda phrase: phrase.right - phrase.left) for line in lines]


def _level(fewer: Sequence[Phrase], more: Sequence[Phrase], within: float = 0.55) -> float:
    """The share of the lines that have one beside them, `within` so many type sizes."""
    places = [bisect_left(more, each.baseline, key=attrgetter("baseline")) for each in fewer]
    return sum(
        any(
            abs(phrase.baseline - other.baseline) < within * phrase.size
            for other in more[max(place - 1, 0) : place + 1]
        )
        for phrase, place in zip(fewer, places, strict=True)
    ) / len(fewer)


def _is_prose(lines: Sequence[Phrase]) -> bool:
    """Long lines of much the same width, as wrapping makes them and a list of names does not."""
    widths = sorted((phrase.right - phrase.left) / phrase.size for phrase in lines)
    full = widths[len(widths) * 9 // 10]
    capitals = sum(phrase.text.isupper() or phrase.text.istitle() for phrase in lines)
    return median(widths) > max(_LONG, 0.7 * full) and capitals < len(lines) / 2


def _has_passage(lines: Sequence[Phrase]) -> bool:
    """A column of a paper may be mostly code or formulas, and is still no column of a table."""
    starts = range(max(len(lines) - _PASSAGE, 0) + 1)
    return any(_flows(lines[start : start + _PASSAGE]) for start in starts)


def _flows(lines: Sequence[Phrase]) -> bool:
    """Whether sentences run on from line to line."""
    run_on = sum(
        (after.text[:1].islower() or (len(after.text) > 12 and after.text[0] >= "\u2e80"))
        and not before.text.endswith((".", "。"))
        for before, after in pairwise(lines)
    )
    return _is_prose(lines) and run_on >= (len(lines) - 1) / 2
