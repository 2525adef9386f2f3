"""What each page of a PDF draws, by pdfminer: glyphs, straight lines, pictures and form values."""

import logging
import math
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .pdf_phrases import Glyph, Point, upright
from .pieces import Encrypted, TooLarge

MAX_PAGES = 5000
MAX_GLYPHS_ON_A_PAGE = 200_000

_FIELD_SIZE = 10
_LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}


@dataclass
class Drawing:
    width: float
    height: float
    glyphs: list[Glyph] = field(default_factory=list)
    origins: list[Point] = field(default_factory=list)
    rules: list[tuple[Point, Point]] = field(default_factory=list)
    pictures: list[tuple[float, float, float, float]] = field(default_factory=list)

    @property
    def area(self) -> float:
        return self.width * self.height

    def write(self, text: str, origin: Point, degrees: float, width: float, size: float) -> None:
        on_page = -size <= origin[0] <= self.width and -size <= origin[1] <= self.height + size
        if not (on_page and size and text):
            return
        if len(self.glyphs) == MAX_GLYPHS_ON_A_PAGE:
            raise TooLarge(f"has over {MAX_GLYPHS_ON_A_PAGE:,} characters on one page")
        angle = round(degrees / 5) * 5 % 360  # The lines of a scan are never quite parallel.
        x, y = upright(origin, angle)
        self.glyphs.append(Glyph(text, x, x + width, y, size, angle, len(self.glyphs)))
        self.origins.append(origin)


def drawings(path: Path) -> Iterator[Drawing]:
    from pdfminer.pdfdocument import PDFEncryptionError
    from pdfminer.pdfinterp import PDFPageInterpreter, PDFResourceManager
    from pdfminer.pdfpage import PDFPage

    logging.getLogger("pdfminer").setLevel(logging.ERROR)  # It remarks on every odd font.
    resources = PDFResourceManager()
    try:
        with path.open("rb") as file:
            for number, page in enumerate(PDFPage.get_pages(file), start=1):
                if number > MAX_PAGES:
                    raise TooLarge(f"has over {MAX_PAGES:,} pages")
                left, bottom, right, top = page.mediabox
                drawing = Drawing(abs(right - left), abs(top - bottom))
                # Each direction of text is turned upright later, so the page need not be.
                turn, page.rotate = page.rotate, 0
                page.mediabox = (
                    min(left, right),
                    min(bottom, top),
                    max(left, right),
                    max(bottom, top),
                )
                PDFPageInterpreter(resources, _recorder(resources, drawing)).process_page(page)
                _write_fields(page, turn, drawing)
                yield drawing
    except PDFEncryptionError as error:
        raise Encrypted from error


def _recorder(resources: Any, drawing: Drawing) -> Any:
    from pdfminer.pdfdevice import PDFTextDevice
    from pdfminer.pdffont import PDFType3Font, PDFUnicodeNotDefined
    from pdfminer.utils import apply_matrix_pt, apply_matrix_rect

    class Recorder(PDFTextDevice):
        def __init__(self) -> None:
            super().__init__(resources)
            self._outer: list[Any] = []

        def begin_figure(self, *_: Any) -> None:
            self._outer.append(self.ctm)

        def end_figure(self, *_: Any) -> None:
            self.ctm = self._outer.pop()  # pdfminer leaves the figure's own matrix in place.

        def render_char(self, *given: Any) -> float:
            matrix, font, size, scaling, rise, code = given[:6]
            try:
                text = font.to_unichr(code).translate(_LIGATURES)
            except PDFUnicodeNotDefined:
                text = "\ufffd"
            text = text.strip() or text  # Some fonts call their decimal point " .".
            if not (text.isprintable() or text.isspace() or text == "\xad"):
                text = "•" if text in "\uf0b7\uf0a7" else "\ufffd"
            advance: float = font.char_width(code) * size * scaling
            a, b, c, d = matrix[:4]
            along, across = ((c, d), (a, b)) if font.is_vertical() else ((a, b), (c, d))
            sign = math.copysign(1, advance or size)
            degrees = math.degrees(math.atan2(sign * along[1], sign * along[0]))
            if isinstance(font, PDFType3Font):  # Its units are its own.
                size *= 1.1 * max(font.widths.values(), default=0) * font.hscale
            width, height = abs(advance) * math.hypot(*along), abs(size) * math.hypot(*across)
            drawing.write(text, apply_matrix_pt(matrix, (0, rise)), degrees, width, height)
            return advance

        def paint_path(self, *given: Any) -> None:
            assert self.ctm is not None
            start = last = (0.0, 0.0)
            for operator, *numbers in given[-1]:
                point = apply_matrix_pt(self.ctm, (numbers[-2], numbers[-1])) if numbers else start
                if operator == "m":
                    start = point
                elif operator in ("l", "h"):
                    drawing.rules.append((last, point))
                last = point

        def render_image(self, *_: Any) -> None:
            assert self.ctm is not None
            drawing.pictures.append(apply_matrix_rect(self.ctm, (0, 0, 1, 1)))

    return Recorder()


def _write_fields(page: Any, turn: int, drawing: Drawing) -> None:
    """A form's values are not part of its page. Each is put in its box, and so beside its label."""
    from pdfminer.pdftypes import dict_value, list_value, resolve1

    for annotation in map(dict_value, list_value(page.annots or [])):
        hidden = (resolve1(annotation.get("F")) or 0) & 2
        box = [resolve1(each) for each in list_value(annotation.get("Rect", []))]
        if not hidden and len(box) == 4 and (text := " ".join(_value(annotation).split())):
            xs, ys = ([each - page.mediabox[axis] for each in box[axis::2]] for axis in (0, 1))
            corners = [upright((x, y), turn) for x in xs for y in ys]
            (left, top), (right, bottom) = min(corners), max(corners)
            baseline = min((top + bottom) / 2 + 0.3 * _FIELD_SIZE, top + 1.5 * _FIELD_SIZE)
            width = min(right - left - 2, len(text) * _FIELD_SIZE / 2)
            origin = upright((left + 2, baseline), turn)  # That turning is its own inverse.
            drawing.write(f" {text} ", origin, turn, width, _FIELD_SIZE)


def _value(annotation: dict[str, Any]) -> str:
    from pdfminer.pdftypes import dict_value, resolve1

    if _text(annotation.get("Subtype")) == "FreeText":
        return _text(annotation.get("Contents"))
    settings = parent = annotation
    for _ in range(20):  # A field has its parents' settings, and they may form a ring.
        parent = dict_value(parent.get("Parent", {}))
        settings = parent | settings
    kind, value = _text(settings.get("FT")), _text(settings.get("V"))
    is_push_button = (resolve1(settings.get("Ff")) or 0) & 1 << 16
    if kind == "Btn" and not is_push_button:
        return "[ ]" if (_text(settings.get("AS")) or value) in ("", "Off") else "[x]"
    options = [resolve1(each) for each in resolve1(settings.get("Opt")) or ()]
    shown = {_text(each[0]): _text(each[-1]) for each in options if isinstance(each, list) and each}
    return shown.get(value, value) if kind in ("Tx", "Ch") else ""


def _text(value: Any) -> str:
    from pdfminer.pdftypes import PDFStream, resolve1
    from pdfminer.psparser import PSLiteral
    from pdfminer.utils import decode_text

    match value := resolve1(value):
        case PSLiteral():
            return str(value.name)
        case PDFStream():
            return _text(value.get_data())
        case bytes() if value.startswith(b"\xef\xbb\xbf"):
            return value.decode("utf-8-sig", errors="replace")
        case bytes():
            return decode_text(value)
        case list():
            return ", ".join(map(_text, value))
    return ""
