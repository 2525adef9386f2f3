"""The text of a PDF's pages, put together from pdfminer's boxes, lines and glyphs."""

import logging
import re
from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING

from ..kernel.materials import PAGE_END

if TYPE_CHECKING:
    from pdfminer.layout import LTChar, LTTextBox, LTTextLine

_RAISED = str.maketrans("0123456789+-−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻")
# pdfminer spells a glyph that its font does not name as (cid:12). Some fonts name a control code,
# and a form feed would pass for the end of a page.
_UNNAMED = re.compile(r"\(cid:\d+\)|[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]")


class Encrypted(Exception):
    """The file needs a password."""


def read_pages(path: Path) -> Iterator[str]:
    """Each page's text, which ends with a form feed. A page with no letter or digit is blank."""
    from pdfminer.high_level import extract_pages
    from pdfminer.layout import LAParams
    from pdfminer.pdfdocument import PDFEncryptionError

    logging.getLogger("pdfminer").setLevel(logging.ERROR)  # It remarks on every odd font.
    try:
        for page in extract_pages(path, laparams=LAParams(all_texts=True)):
            boxes = list(_boxes(page))
            body_size = _type_size(*boxes)
            text = "".join(_box_text(box, body_size) for box in boxes)
            yield (text if _has_words(text) else "") + PAGE_END
    except PDFEncryptionError as error:
        raise Encrypted from error


def _has_words(text: str) -> bool:
    return any(map(str.isalnum, text))


def _boxes(item: object) -> Iterator["LTTextBox"]:
    from pdfminer.layout import LTContainer, LTTextBox

    if isinstance(item, LTTextBox):
        yield item
    elif isinstance(item, LTContainer):
        for child in item:
            yield from _boxes(child)


def _type_size(*boxes: "LTTextBox") -> float:
    from pdfminer.layout import LTChar

    glyphs = [glyph for box in boxes for line in box for glyph in line]
    return median([glyph.size for glyph in glyphs if isinstance(glyph, LTChar)] or [0])


def _box_text(box: "LTTextBox", body_size: float) -> str:
    """Widely spaced lines come as a box each, so only a sentence or a heading ends a paragraph."""
    text = "".join(map(_line_text, _in_reading_order(box)))
    text = _UNNAMED.sub("\ufffd", text).rstrip()
    ends_sentence = text.rstrip("\"'”’)」）").endswith(tuple(".!?。！？"))
    is_heading = _type_size(box) > 1.15 * body_size
    return text + ("\n\n" if (ends_sentence or is_heading) and _has_words(text) else "\n")


def _in_reading_order(box: "LTTextBox") -> list["LTTextLine"]:
    """pdfminer cuts a line at a wide space, and sorts the pieces by their tops alone."""
    rows: list[list[LTTextLine]] = []
    for line in box:
        if rows and line.voverlap(rows[-1][0]) > max(line.height, rows[-1][0].height) / 2:
            rows[-1].append(line)
        else:
            rows.append([line])
    return [line for row in rows for line in sorted(row, key=attrgetter("x0"))]


def _line_text(line: "LTTextLine") -> str:
    """A PDF only draws an exponent or a note's number higher, so 10² would read 102."""
    from pdfminer.layout import LTChar

    pieces = []
    base: LTChar | None = None
    for glyph in line:
        text = glyph.get_text()
        if isinstance(glyph, LTChar) and glyph.upright:
            if base and _is_raised(glyph, base):
                text = text.translate(_RAISED)
            elif text.isalnum():  # Symbols come from fonts whose boxes say little of the baseline.
                base = glyph
        pieces.append(text)
    return "".join(pieces)


def _is_raised(glyph: "LTChar", base: "LTChar") -> bool:
    return glyph.size < 0.9 * base.size and glyph.y0 - base.y0 > 0.25 * base.size
