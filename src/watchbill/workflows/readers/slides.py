"""PPTX: each slide's title, text, tables, the numbers behind its charts, and its notes."""

from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any

from . import tables
from .archives import Element, name_of, open_archive
from .equations import equation_text
from .pieces import Part, Pieces, Unread, one_line


def read_pptx(path: Path) -> Pieces:
    from pptx import Presentation

    open_archive(path).close()
    for number, slide in enumerate(Presentation(str(path)).slides, start=1):
        yield Part(f"slide {number}")
        if slide.element.get("show") in ("0", "false"):
            yield Unread("hidden")
            continue
        title = slide.shapes.title
        if title is not None and (heading := one_line(_text(title.element))):
            yield f"# {heading}"
        for shape in slide.shapes:
            if shape != title:
                yield from _shape(shape)
        # python-pptx passes over a shape that is stored in two forms, as one with an equation is.
        for choice in slide.element.iterfind(".//{*}spTree/{*}AlternateContent/{*}Choice"):
            yield _text(choice) or Unread("object")
        if slide.has_notes_slide and (notes := slide.notes_slide.notes_text_frame) is not None:
            yield notes.text.strip() and f"Notes: {notes.text}"
        if any("comments" in each.reltype for each in slide.part.rels.values()):
            yield Unread("comments")


def _shape(shape: Any) -> Pieces:
    kind = name_of(shape.element)
    if kind == "grpSp":
        for member in shape.shapes:
            yield from _shape(member)
    elif kind == "pic":
        yield Unread("picture")
    elif kind != "graphicFrame":
        yield _text(shape.element)
    elif shape.has_table:
        yield from tables.paragraphs(tables.unmerged(map(_cells, shape.table.rows)))
    elif shape.has_chart:
        yield from _chart(shape.chart)
    else:
        yield Unread("object")


def _cells(row: Any) -> list[tables.Cell]:
    shown = [cell for cell in row.cells if not cell.is_spanned]
    return [tables.Cell(cell.text, cell.span_width, cell.span_height) for cell in shown]


def _chart(chart: Any) -> Pieces:
    try:
        plots = [
            (list(plot.categories.flattened_labels), list(plot.series)) for plot in chart.plots
        ]
    except (NotImplementedError, ValueError):  # python-pptx knows only the usual kinds.
        plots = []
    if chart.has_title and chart.chart_title.has_text_frame:
        yield chart.chart_title.text_frame.text
    if not plots or not all(labels for labels, _ in plots):
        yield Unread("chart")
        return
    for labels, series in plots:
        values = [["" if v is None else f"{v:.15g}" for v in each.values] for each in series]
        rows = zip_longest(map(" ".join, labels), *values, fillvalue="")
        yield from tables.paragraphs([["", *(each.name for each in series)], *rows])


def _text(shape: Element) -> str:
    lines = ("".join(_runs(paragraph)).strip() for paragraph in shape.iter("{*}p"))
    return "\n".join(filter(None, lines))


def _runs(paragraph: Element) -> Iterator[str]:
    for run in paragraph:
        if name_of(run) == "br":
            yield "\n"
        elif (equation := run.find(".//{*}oMath")) is not None:
            yield equation_text(equation)
        elif text := run.findtext("{*}t"):
            style = run.find("{*}rPr")
            style = {} if style is None else style.attrib
            if style.get("strike", "noStrike") != "noStrike":
                text = f"~~{text}~~"
            yield f"^{text}^" if style.get("baseline", "0")[0] not in "-0" else text
