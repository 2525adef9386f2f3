"""A table as text. Each row is one line that stands by itself, so it can be quoted as evidence."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from .pieces import one_line

ROWS_IN_A_PARAGRAPH = 40
MAX_SPAN = 1000

_LONGEST_LABEL = 100
_MOST_HEADER_ROWS = 3
_AMOUNT = re.compile(r"(?!(19|20)\d\d)[\d\W]+")


class Cell(NamedTuple):
    text: str
    columns: int = 1
    rows: int = 1


def row_text(cells: Iterable[str]) -> str:
    """An empty cell keeps its place, and a row of nothing is nothing."""
    texts = [one_line(cell) for cell in cells]
    while texts and not texts[-1]:
        texts.pop()
    return one_line("".join(f" | {text}" for text in texts))


def paragraphs(rows: Iterable[Iterable[str]]) -> Iterator[str]:
    lines = filter(None, map(row_text, rows))
    while batch := list(islice(lines, ROWS_IN_A_PARAGRAPH)):
        yield "\n".join(batch)


def unmerged(rows: Iterable[Sequence[Cell]]) -> Iterator[list[str]]:
    """Rows as in HTML, where a merged cell is written once, with a text for every column.

    A label is repeated in each row that it spans, and a header over each of its columns.
    """
    hanging: dict[int, tuple[str, int]] = {}
    header_end = 1
    for number, row in enumerate(rows):
        placed = {column: text for column, (text, end) in hanging.items() if number < end}
        alone = not placed and sum(bool(cell.text.strip()) for cell in row) <= 1
        column = 0
        for cell in row:
            while column in placed:
                column += 1
            label = cell.text if len(cell.text) <= _LONGEST_LABEL else ""
            is_header = number < header_end and not alone and not _AMOUNT.fullmatch(label.strip())
            across = label if is_header else ""
            for offset in range(min(max(cell.columns, 1), MAX_SPAN)):
                placed[column + offset] = across if offset else cell.text
                hanging[column + offset] = ("" if offset else label, number + cell.rows)
        if number < header_end and any(cell.columns > 1 for cell in row):
            header_end = min(number + 2, _MOST_HEADER_ROWS)
        yield [placed.get(column, "") for column in range(max(placed, default=-1) + 1)]
