"""A PDF's lines as paragraphs, and as the rows of tables that have no rules."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

from . import tables
from .pdf_phrases import Line, Phrase, joined

_MARKER = re.compile(r"[^\w\s]|\(?(\d{1,3}|[a-z]|[ivx]+)[.)]|\[[\w ]{1,3}\]")
_SECTION = re.compile(r"\d{1,2}(\.\d{1,2})*\.?")
_SENTENCE_END = re.compile(r"[.!?。！？][\"'”’)」）]*$")
_LEFT_HANGING = re.compile(r"([,&/]|\w-| (a|an|and|at|by|for|from|in|of|on|or|the|to|with))$")
_CHINESE_RUNS_ON = re.compile(r"[\u2e80-\u9fff，、]{8}\n[\u2e80-\u9fff]")
_TAB = 2
"""In type sizes. A narrower gap may be a stretched space, unless the next line has it too."""


def paragraphs(blocks: Sequence[Sequence[Line]]) -> list[str]:
    """A sentence that runs on into the next column stays in one paragraph."""
    texts: list[str] = []
    last: Phrase | None = None
    for block in blocks:
        lines = [_with_marker_joined(line) for line in block]
        leading = _leading(lines)
        margin = max(line[-1].right for line in lines)
        for is_table, group in groupby(_unwrapped(lines), lambda each: each[0]):
            run = [line for _, line in group]
            if is_table:
                texts += tables.paragraphs(_in_columns(run))
                last = None
                continue
            for phrase in map(_as_one, run):
                if (
                    last
                    and last.glyphs
                    and phrase.glyphs
                    and _goes_on(last, phrase, leading, margin)
                ):
                    texts[-1] += f"\n{phrase.text}"
                else:
                    texts.append(phrase.text)
                last = phrase
    return texts


def _as_one(line: Line) -> Phrase:
    widest = max(line, key=lambda phrase: phrase.right - phrase.left)
    text = " ".join(phrase.text for phrase in line)
    return replace(widest, text=text, left=line[0].left, right=line[-1].right)


def _with_marker_joined(line: Line) -> Line:
    """A list's bullet or a heading's number is no cell."""
    if len(line) != 2:
        return line
    mark, text = line
    numbered = _SECTION.fullmatch(mark.text) and text.text[0].isalpha()
    is_heading = numbered and text.left - mark.right < 1.5 * text.size
    return [_as_one(line)] if is_heading or _MARKER.fullmatch(mark.text) else line


def _leading(lines: Sequence[Line]) -> float:
    """The usual step from line to line, in type sizes."""
    steps = sorted((b[0].baseline - a[0].baseline) / b[0].size for a, b in pairwise(lines))
    steps = [step for step in steps if step > 0.9]
    return steps[len(steps) // 4] if steps else 1.2


def _goes_on(last: Phrase, phrase: Phrase, leading: float, margin: float) -> bool:
    step = (phrase.baseline - last.baseline) / phrase.size
    if not 0.87 < phrase.size / last.size < 1.15 or step > min(1.3 * leading, 3):
        return False
    if not _SENTENCE_END.search(last.text):
        return True
    indented = phrase.left - last.left > phrase.size / 2
    return step > 0 and not indented and margin - last.right < 4 * last.size


def _are_rows(lines: Sequence[Line]) -> list[bool]:
    gaps = [[(one.right, other.left) for one, other in pairwise(line)] for line in lines]
    gaps = [[], *gaps, []]
    rows = []
    for index, line in enumerate(lines):
        near = gaps[index] + gaps[index + 2]
        size = line[0].size
        rows.append(
            any(
                end - start > _TAB * size
                or any(min(end, to) - max(start, since) > size / 2 for since, to in near)
                for start, end in gaps[index + 1]
            )
        )
    return rows


def _unwrapped(lines: Sequence[Line]) -> list[tuple[bool, Line]]:
    """Each line and whether it is a row. What a row's cells wrapped on to is back in them."""
    kept: list[tuple[bool, Line]] = []
    for is_row, line in zip(_are_rows(lines), lines, strict=True):
        row = kept[-1][1] if kept and kept[-1][0] else []
        rests = {n: rest for rest in line for n in range(len(row)) if _wraps(row, n, rest)}
        if len(rests) < len(line) or len(line) >= len(row):
            kept.append((is_row, list(line)))
            continue
        for n, rest in rests.items():
            text = joined([row[n].text, rest.text])
            row[n] = replace(row[n], text=text, baseline=rest.baseline)
    return kept


def _wraps(row: Line, column: int, rest: Phrase) -> bool:
    """Whether some words, right under a cell, are the rest of it.

    In doubt they are not: a heading taken into the row above would be paired with its figures.
    """
    cell, further = row[column], row[column + 1 :]
    is_under = abs(rest.left - cell.left) < cell.size
    is_close = rest.baseline - cell.baseline < 1.7 * cell.size
    if not (is_under and is_close and all(rest.right < other.left for other in further)):
        return False
    if " " in cell.text and (rest.text[0].islower() or _LEFT_HANGING.search(cell.text)):
        return True
    is_full = all(other.left - cell.right < 3 * cell.size for other in further[:1])
    return is_full and bool(_CHINESE_RUNS_ON.search(f"{cell.text}\n{rest.text}"))


def _in_columns(lines: Sequence[Line]) -> Iterator[list[str]]:
    """Cells under one another share a column, so a row shows which of its cells are empty."""
    most = max(map(len, lines))
    columns = _spans(lines)
    if len(columns) < most:  # A header reaches over two columns.
        columns = _spans([line for line in lines if len(line) == most])
    for line in lines:
        cells = {_nearest(columns, phrase): phrase.text for phrase in line}
        if len(cells) == len(line):
            yield [cells.get(column, "") for column in range(len(columns))]
        else:
            yield [phrase.text for phrase in line]


def _spans(lines: Sequence[Line]) -> list[tuple[float, float]]:
    spans: list[tuple[float, float]] = []
    for left, right in sorted((phrase.left, phrase.right) for line in lines for phrase in line):
        if spans and left < spans[-1][1]:
            spans[-1] = (spans[-1][0], max(right, spans[-1][1]))
        else:
            spans.append((left, right))
    return spans


def _nearest(columns: Sequence[tuple[float, float]], phrase: Phrase) -> int:
    overlaps = [min(right, phrase.right) - max(left, phrase.left) for left, right in columns]
    return overlaps.index(max(overlaps))
