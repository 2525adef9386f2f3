"""A PDF's ruled tables. pdfplumber finds the cells that the rules enclose."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise
from operator import attrgetter, itemgetter
from typing import Any

from . import tables
from .pdf_phrases import Glyph, Line, Phrase, Point, joined, lines_of, phrases_of, upright

MAX_CROSSINGS = 10_000
"""More is a drawing or graph paper, and finding its cells would take minutes."""

_LONGEST_CELL = 25
"""In lines. More is a frame round a column of text."""
_FIGURE = re.compile(r"\W*\d[\d\W]*[a-zA-Z]{0,2}")

Edge = dict[str, Any]
Box = tuple[float, float, float, float]
"""Left, top, right and bottom."""


def ruled_tables(
    glyphs: Sequence[Glyph], rules: Sequence[tuple[Point, Point]], angle: int
) -> tuple[list[Phrase], list[Glyph]]:
    """Each table as one phrase, and the glyphs that are in none."""
    found = []
    loose = sorted(glyphs, key=_middle)
    grids = [] if angle % 90 else _grids(rules, angle)
    for boxes in sorted(grids, key=lambda boxes: _area(_around(boxes))):
        inside = {box: _within(box, loose) for box in boxes}
        cells = {box: lines_of(phrases_of(held)) for box, held in inside.items()}
        if _is_table(cells):
            taken = {glyph for held in inside.values() for glyph in held}
            loose = [glyph for glyph in loose if glyph not in taken]
            left, top, right, bottom = _around(boxes)
            text = "\n\n".join(tables.paragraphs(_rows(cells)))
            first = min(taken, key=attrgetter("order"))
            baseline = top + first.size
            depth = bottom - baseline
            found.append(Phrase(text, left, right, baseline, first.size, first.order, depth=depth))
    return found, sorted(loose, key=attrgetter("order"))


def _grids(rules: Sequence[tuple[Point, Point]], angle: int) -> list[list[Box]]:
    from pdfplumber import table

    turned = ((upright(start, angle), upright(end, angle)) for start, end in set(rules))
    edges = [edge for start, end in turned for edge in _edge(start, end)]
    edges = table.merge_edges(edges, 3, 3, 3, 3)
    level = sum(edge["orientation"] == "h" for edge in edges)
    if level * (len(edges) - level) > 100 * MAX_CROSSINGS:
        return []
    edges = table.merge_edges([*edges, *_open_sides(edges)], 3, 3, 3, 3)
    crossings = table.edges_to_intersections(edges, 3, 3)
    if len(crossings) > MAX_CROSSINGS:
        return []
    return table.cells_to_tables(table.intersections_to_cells(crossings))


def _edge(start: Point, end: Point) -> Iterator[Edge]:
    """A rule as pdfplumber takes it, unless it is slanted or only a dot."""
    (left, right), (top, bottom) = map(sorted, zip(start, end, strict=True))
    width, height = right - left, bottom - top
    if min(width, height) < 0.5 and max(width, height) > 2:
        box = {"x0": left, "x1": right, "top": top, "bottom": bottom, "doctop": top}
        yield {**box, "width": width, "height": height, "orientation": "vh"[width > height]}


def _open_sides(edges: Sequence[Edge]) -> Iterator[Edge]:
    """Many tables rule only between their columns, and would lose the first and the last."""
    level = sorted((e for e in edges if e["orientation"] == "h"), key=itemgetter("top"))
    for post in (edge for edge in edges if edge["orientation"] == "v"):
        met = [
            rule
            for rule in level
            if rule["x0"] < post["x0"] < rule["x1"]
            and post["top"] - 3 <= rule["top"] <= post["bottom"] + 3
        ]
        for side in ("x0", "x1") if met else ():
            first, last = met[0], met[-1]
            if abs(first[side] - last[side]) < 3:
                yield from _edge((first[side], first["top"]), (first[side], last["top"]))


def _middle(glyph: Glyph) -> float:
    return glyph.baseline - 0.3 * glyph.size


def _within(box: Box, glyphs: Sequence[Glyph]) -> list[Glyph]:
    left, top, right, bottom = box
    level = glyphs[bisect_left(glyphs, top, key=_middle) : bisect_left(glyphs, bottom, key=_middle)]
    held = [glyph for glyph in level if left <= (glyph.left + glyph.right) / 2 < right]
    return sorted(held, key=attrgetter("order"))


def _around(boxes: Sequence[Box]) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


def _area(box: Box) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


def _is_table(cells: dict[Box, list[Line]]) -> bool:
    """Rules also frame text, draw charts, and part only some of a table's columns."""
    filled = {box: lines for box, lines in cells.items() if lines}
    if len({box[0] for box in filled}) < 2 or len(filled) < 0.15 * len(cells):
        return False
    if any(len(lines) > _LONGEST_CELL for lines in filled.values()):
        return False
    return not any(sum(map(_has_columns, lines)) > 2 for lines in filled.values())


def _has_columns(line: Line) -> bool:
    return any(
        after.left - before.right > 1.5 * after.size and _FIGURE.fullmatch(after.text)
        for before, after in pairwise(line)
    )


def _rows(cells: dict[Box, list[Line]]) -> Iterator[list[str]]:
    lefts, tops = (sorted({box[side] for box in cells}) for side in (0, 1))
    written: list[list[tables.Cell]] = []
    for index, top in enumerate(tops):
        starting = {box[0]: box for box in cells if box[1] == top}
        above = [box for box in cells if box[1] < top < box[3]]
        slots: list[tuple[list[Line], int, int]] = []
        for column, left in enumerate(lefts):
            if box := starting.get(left):
                spans = bisect_left(lefts, box[2]) - column, bisect_left(tops, box[3]) - index
                slots.append((cells[box], *spans))
            elif not any(box[0] <= left < box[2] for box in (*above, *starting.values())):
                slots.append(([], 1, 1))
        plain = not above and all(rows == 1 for _, _, rows in slots)
        if plain and _holds_many_rows([cells[box] for box in starting.values()]):
            written += _line_by_line(slots)
        else:
            written.append([tables.Cell(_text(lines), *spans) for lines, *spans in slots])
    return tables.unmerged(written)


def _holds_many_rows(cells: Sequence[list[Line]]) -> bool:
    """Whether the cells' lines are rows with no rule between them, rather than wrapped text."""
    tall = [[_text([line]) for line in lines] for lines in cells if len(lines) > 1]
    if len(tall) < 2:
        return False
    below_header = (texts[1:] if len(texts) > 2 else texts for texts in tall)
    figures = [texts for texts in below_header if all(map(_FIGURE.fullmatch, texts))]
    if any(len(lines) == 1 for lines in cells[:1]) and len(figures) < 2:
        return False
    entries = [texts for texts in tall if all(text[:1].isupper() for text in texts)]
    even = len({len(lines) for lines in cells if lines}) == 1 and len(tall[0]) > 2
    return bool(figures) or (even and len(entries) == len(tall))


def _line_by_line(slots: Sequence[tuple[list[Line], int, int]]) -> Iterator[list[tables.Cell]]:
    placed = [(line, slot) for slot, (lines, _, _) in enumerate(slots) for line in lines]
    rows: list[tuple[Phrase, dict[int, str]]] = []
    for line, slot in sorted(placed, key=lambda each: each[0][0].baseline):
        below = not rows or line[0].baseline - rows[-1][0].baseline > line[0].size / 2
        if below or slot in rows[-1][1]:
            rows.append((line[0], {}))
        rows[-1][1][slot] = _text([line])
    for _, texts in rows:
        yield [tables.Cell(texts.get(slot, ""), each[1]) for slot, each in enumerate(slots)]


def _text(lines: Sequence[Line]) -> str:
    return joined(" ".join(phrase.text for phrase in line) for line in lines)
