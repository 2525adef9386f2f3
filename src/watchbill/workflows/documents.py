"""Files as materials: text and Markdown, and with the `documents` extra PDF, DOCX and HTML."""

import logging
import re
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

from watchbill.errors import BadInput, WatchbillError, missing_extra
from watchbill.userfiles import read_text
from watchbill.workflows.kernel.materials import PAGE_END

MAX_FILES = 256
MAX_TEXT_BYTES = 10 * 1024 * 1024
MAX_DOCUMENT_BYTES = 200 * 1024 * 1024
MAX_PDF_CHARACTERS = 1_000_000

_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
_HEADING = re.compile(r"\s*#+ +(\S.{0,119})(?:\n|$)")
_INLINE_TAGS = ["a", "b", "strong", "i", "em", "code", "kbd", "samp", "img", "video"]


def read_materials(names: Sequence[str], folder: Path) -> list[dict[str, str]]:
    """A material for each file, whose id is the file's name, or its path if two names agree."""
    if len(names) > MAX_FILES:
        message = f"{len(names):,} files are given, far more than any workflow takes."
        raise BadInput("input-too-large", message, "Give fewer files.")
    clash = len({Path(name).name for name in names}) < len(names)
    materials = []
    for name in names:
        text = read_document(folder / name)
        identifier = str(Path(name)) if clash else Path(name).name
        heading = _HEADING.match(text)
        title = heading[1].strip() if heading else identifier
        materials.append({"id": identifier, "title": title, "text": text, "sourceRef": name})
    return materials


def read_document(path: Path) -> str:
    """A file's text. Each page of a PDF ends with a form feed."""
    try:
        text = _READERS.get(path.suffix.lower(), _read_plain)(path)
    except ImportError as error:
        raise missing_extra("documents", f"Reading {path}") from error
    except WatchbillError:
        raise
    except OSError as error:
        message = f"Cannot read {path}: {error.strerror or error}."
        raise BadInput("unreadable-file", message, "Check the path and its permissions.") from error
    except Exception as error:  # The parsers raise all manner of things at a damaged file.
        message = f"{path} is damaged, or is not the kind of file that its name says ({error})."
        raise BadInput("damaged-file", message, "Export it again, or save it as text.") from error
    if not text.strip():
        raise _empty(path)
    return text


def _read_plain(path: Path) -> str:
    text = read_text(path, MAX_TEXT_BYTES)
    if "\0" in text:
        remedy = "Give UTF-8 text, Markdown, PDF, DOCX or HTML."
        raise BadInput("not-utf-8", f"{path} is not UTF-8 text.", remedy)
    return text


def _read_pdf(path: Path) -> str:
    from pdfminer.high_level import extract_pages
    from pdfminer.layout import LAParams
    from pdfminer.pdfdocument import PDFEncryptionError

    _check_size(path, path.stat().st_size)
    logging.getLogger("pdfminer").setLevel(logging.ERROR)  # It remarks on every odd font.
    text = ""
    try:
        for page in extract_pages(path, laparams=LAParams(all_texts=True)):
            text += "".join(map(_end_box, _text_boxes(page))) + PAGE_END
            if len(text) > MAX_PDF_CHARACTERS:
                message = f"{path} has over {MAX_PDF_CHARACTERS:,} characters."
                raise BadInput("input-too-large", message, "Split it, or give the relevant part.")
    except PDFEncryptionError as error:
        raise _encrypted(path) from error
    if not text.strip():
        raise BadInput(
            "scanned-file",
            f"{path} has no text: its pages are scanned images, or blank.",
            "Run it through OCR first, for example with ocrmypdf.",
        )
    return text


def _text_boxes(item: object) -> list[str]:
    from pdfminer.layout import LTContainer, LTTextBox

    if isinstance(item, LTTextBox):
        return [item.get_text()]
    if isinstance(item, LTContainer):
        return [text for child in item for text in _text_boxes(child)]
    return []


def _end_box(text: str) -> str:
    """Widely spaced lines come as a box each, so only a sentence's end may end a paragraph."""
    ends_sentence = text.rstrip().rstrip("\"'”’)」）").endswith(tuple(".!?。！？"))
    return text.rstrip() + ("\n\n" if ends_sentence else "\n")


def _read_docx(path: Path) -> str:
    import mammoth  # type: ignore[import-untyped]

    _check_size(path, path.stat().st_size)
    with path.open("rb") as file:
        if file.read(len(_OLE_SIGNATURE)) == _OLE_SIGNATURE:  # Word's wrapper for a locked file.
            raise _encrypted(path)
        _check_size(path, sum(member.file_size for member in zipfile.ZipFile(file).infolist()))
        no_images = mammoth.images.img_element(lambda image: {})
        return _html_to_text(mammoth.convert_to_html(file, convert_image=no_images).value)


def _read_html(path: Path) -> str:
    return _html_to_text(_read_plain(path))


def _html_to_text(html: str) -> str:
    """Headings, lists and tables in Markdown, with no inline marks to get in a quote's way."""
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    page = BeautifulSoup(html, "html.parser")
    for unseen in page.find_all(["title", "template", "noscript"]):
        unseen.decompose()
    converter = MarkdownConverter(
        strip=_INLINE_TAGS,
        heading_style="atx",
        sup_symbol="^",  # Or 10² would read 102.
        table_infer_header=True,
        escape_asterisks=False,
        escape_underscores=False,
    )
    return converter.convert_soup(page)


def _check_size(path: Path, size: int) -> None:
    if size == 0:
        raise _empty(path)
    if size > MAX_DOCUMENT_BYTES:
        message = f"{path} holds {size:,} bytes; the limit is {MAX_DOCUMENT_BYTES:,}."
        raise BadInput("file-too-large", message, "Split it, or save it as text.")


def _empty(path: Path) -> BadInput:
    return BadInput("empty-file", f"{path} is empty.", "Give a file with text, or leave it out.")


def _encrypted(path: Path) -> BadInput:
    return BadInput("encrypted-file", f"{path} is encrypted.", "Save a copy without a password.")


_READERS: dict[str, Callable[[Path], str]] = {
    ".pdf": _read_pdf,
    ".docx": _read_docx,
    ".html": _read_html,
    ".htm": _read_html,
}
