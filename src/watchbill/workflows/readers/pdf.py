"""A PDF, page by page: `pdf_drawing` says what is drawn where, and the others what it means."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from .pdf_columns import in_reading_order
from .pdf_drawing import Drawing, drawings
from .pdf_grids import ruled_tables
from .pdf_pages import join_across
from .pdf_paragraphs import paragraphs
from .pdf_phrases import Glyph, phrases_of
from .pieces import PageEnd, Piece, Pieces, Unread

_LARGE_PICTURE = 0.1
"""The share of a page from which a picture is worth a mention."""
_TEXT_LAYER = 200
"""With so many glyphs on it, a picture is a background, or a scan that has been through OCR."""


def read_pdf(path: Path) -> Pieces:
    """A page is held back until the next is read, where its last sentence may end."""
    held: list[str] = []
    ending: list[Piece] = []
    for number, drawing in enumerate(drawings(path), start=1):
        texts = _paragraphs(drawing)
        if not any(map(str.isalnum, "".join(texts))):
            texts = []
        join_across(held, texts)
        yield from (*held, *ending)
        held, ending = texts, [*_unread(drawing, texts, f"page {number}"), PageEnd()]
    yield from (*held, *ending)


def _unread(drawing: Drawing, texts: list[str], where: str) -> Iterator[Unread]:
    if not texts:
        yield Unread("page", where)
        return
    if any(glyph.text == "\ufffd" for glyph in drawing.glyphs):
        yield Unread("letters", where)
    if _has_unread_picture(drawing):
        yield Unread("picture", where)


def _paragraphs(drawing: Drawing) -> list[str]:
    """Text of each direction is read by itself, so a stamp or a margin's note cuts no line."""
    by_angle: dict[int, list[Glyph]] = defaultdict(list)
    for glyph in drawing.glyphs:
        by_angle[glyph.angle].append(glyph)
    texts: list[str] = []
    for angle, glyphs in sorted(by_angle.items(), key=lambda each: -len(each[1])):
        tables, loose = ruled_tables(glyphs, drawing.rules, angle)
        texts += paragraphs(in_reading_order([*phrases_of(loose), *tables]))
    return texts


def _has_unread_picture(drawing: Drawing) -> bool:
    covered = 0.0
    for left, bottom, right, top in drawing.pictures:
        over = sum(left <= x <= right and bottom <= y <= top for x, y in drawing.origins)
        covered += (right - left) * (top - bottom) * (over < _TEXT_LAYER)
    return covered > _LARGE_PICTURE * drawing.area
