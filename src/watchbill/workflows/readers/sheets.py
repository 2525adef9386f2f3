"""XLSX and CSV: rows of values, as they were saved."""

import csv
import io
import re
import warnings
from collections.abc import Iterator
from datetime import datetime, time
from itertools import groupby
from pathlib import Path
from typing import Any

from . import tables
from .archives import open_archive
from .pieces import Part, Pieces, TooLarge, Unread

MAX_MERGED_CELLS = 1_000_000

_NEVER_CALCULATED = re.compile(rb'<c (?![^<>]*t="str")[^<>]*><f[^<]*(</f>)?(<v ?/>|<v></v>)?</c>')
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')


def read_csv(text: str) -> Pieces:
    """The separator is the one that gives the first rows the most columns in common."""

    def rows(part: str, separator: str) -> Iterator[list[str]]:
        return csv.reader(io.StringIO(part), delimiter=separator, skipinitialspace=True)

    def fit(separator: str) -> tuple[int, int]:
        widths = [len(row) for row in rows(text[:20_000], separator) if len(row) > 1]
        return max(((widths.count(width), width) for width in set(widths)), default=(0, 0))

    if declared := re.match("sep=(.)\n", text):  # As exports for Excel begin.
        return tables.paragraphs(rows(text[declared.end() :], declared[1]))
    return tables.paragraphs(rows(text, max("\t;,|", key=fit)))


def read_xlsx(path: Path) -> Pieces:
    from openpyxl import load_workbook
    from openpyxl.worksheet.cell_range import CellRange

    with open_archive(path) as archive:
        names = archive.namelist()
        markup = [archive.read(name) for name in names if re.search(r"sheets/[^/]*\.xml$", name)]
    # openpyxl makes an object for each cell of a merged range.
    merged = [CellRange(found.decode()).size for each in markup for found in _MERGED.findall(each)]
    if sum(size["rows"] * size["columns"] for size in merged) > MAX_MERGED_CELLS:
        raise TooLarge(f"has over {MAX_MERGED_CELLS:,} merged cells")
    if any(map(_NEVER_CALCULATED.search, markup)):
        yield Unread("formulas")
    if any("/charts/" in name for name in names):
        yield Unread("chart")
    if any("/media/" in name for name in names):
        yield Unread("picture")
    if any("comments" in name.lower() for name in names):
        yield Unread("comments")
    with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
        book = load_workbook(file, data_only=True, keep_links=False)
    for sheet in book.worksheets:
        yield Part(f"sheet {sheet.title}")
        if sheet.sheet_state == "visible":
            yield from tables.paragraphs(_rows(sheet))
        else:
            yield Unread("hidden")


def _rows(sheet: Any) -> Iterator[list[str]]:
    # `iter_rows` would make every cell up to the last one with a format, which may be billions.
    cells = sheet._cells.items()
    texts = {place: _shown(cell) for place, cell in cells if cell.value is not None}
    top = min(texts, default=(0, 0))[0]
    columns = sorted({column for _, column in texts})
    filled_rows = {row for row, _ in texts}
    for merged in sheet.merged_cells.ranges:
        if label := texts.get((merged.min_row, merged.min_col)):
            rows = filled_rows.intersection(range(merged.min_row, merged.max_row + 1))
            texts |= {(row, merged.min_col): label for row in rows}
            if merged.min_row <= top + 2 and merged.min_col > columns[0]:  # It is a header.
                across = range(merged.min_col, merged.max_col + 1)
                texts |= {(merged.min_row, column): label for column in across}
    for row, _ in groupby(sorted(texts), key=lambda place: place[0]):
        yield [texts.get((row, column), "") for column in columns]


def _shown(cell: Any) -> str:
    """A number keeps its digits, its percent sign and its currency."""
    value, form = cell.value, cell.number_format.partition(";")[0]
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime):
        return value.date().isoformat() if value.time() == time() else value.isoformat(" ")
    if not isinstance(value, int | float):
        return str(value)
    if "%" in re.sub(r'"[^"]*"|[\\_].', "", form):
        return f"{value * 100:.12g}%"
    if re.fullmatch("0{2,}", form) and isinstance(value, int):
        return str(value).zfill(len(form))
    currency = re.search("[$€£¥₹]", re.sub(r"\[\$|_.", "", form))
    return f"{currency[0] if currency else ''}{value:.15g}"
