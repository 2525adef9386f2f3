"""Files as materials: text, Markdown and HTML, and with the `documents` extra PDF and DOCX."""

import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

from ..kernel.contracts import InvalidInput
from .pdf import Encrypted, read_pages
from .webpages import visible_text

MAX_TEXT_BYTES = 10 * 1024 * 1024
MAX_DOCUMENT_BYTES = 200 * 1024 * 1024
MAX_DOCX_MARKUP_BYTES = 20 * 1024 * 1024

_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
_HEADING = re.compile(r"\s*#+ +(\S.{0,119})(?:\n|$)")
_OTHER_FORMAT = re.compile(r"\.(rtf|doc|od[tsp]|pages|wps|epub|xlsx?|pptx?|zip|gz|png|jpe?g)")


def as_materials(names: Sequence[str], texts: Sequence[str]) -> list[dict[str, str]]:
    """A material for each file, whose id is the file's name, or its path if two names agree."""
    clash = len({Path(name).name for name in names}) < len(names)
    materials = []
    for name, text in zip(names, texts, strict=True):
        identifier = str(Path(name)) if clash else Path(name).name
        heading = _HEADING.match(text)
        title = heading[1].strip() if heading else identifier
        materials.append({"id": identifier, "title": title, "text": text, "sourceRef": name})
    return materials


def read_document(path: Path, max_characters: int) -> str:
    """A file's text. A PDF, which is slow to read, is refused once it passes `max_characters`."""
    try:
        text = _read(path, max_characters)
    except (InvalidInput, ImportError):
        raise
    except OSError as error:
        message = f"Cannot read {path}: {error.strerror or error}."
        remedy = "Check the path and its permissions."
        raise InvalidInput("unreadable-file", message, remedy) from error
    except Encrypted as error:
        remedy = "Save a copy without a password."
        raise InvalidInput("encrypted-file", f"{path} is encrypted.", remedy) from error
    except Exception as error:  # The parsers raise all manner of things at a damaged file.
        message = f"{path} is damaged, or is not the kind of file that its name says ({error})."
        remedy = "Export it again, or save it as text."
        raise InvalidInput("damaged-file", message, remedy) from error
    if not text.strip():
        raise _empty(path)
    return text


def _read(path: Path, max_characters: int) -> str:
    suffix = path.suffix.lower()
    if _OTHER_FORMAT.fullmatch(suffix):
        message = f"{path} is a {suffix} file, which cannot be read."
        raise InvalidInput("unknown-format", message, "Save it as PDF, DOCX, HTML or plain text.")
    if suffix == ".pdf":
        return _read_pdf(path, max_characters)
    if suffix == ".docx":
        return _read_docx(path)
    text = _read_plain(path)
    return visible_text(text) if suffix in (".html", ".htm", ".xhtml") else text


def _read_plain(path: Path) -> str:
    message = f"{path} is not UTF-8 text."
    not_text = InvalidInput("not-utf-8", message, "Save it as UTF-8, or give a PDF or DOCX.")
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_TEXT_BYTES + 1)
    except UnicodeDecodeError as error:
        raise not_text from error
    if "\0" in text:
        raise not_text
    _check_size(path, max(len(text.encode()), path.stat().st_size), MAX_TEXT_BYTES)
    return text


def _read_pdf(path: Path, max_characters: int) -> str:
    _check_size(path, path.stat().st_size, MAX_DOCUMENT_BYTES)
    text = ""
    for number, page in enumerate(read_pages(path), start=1):
        text += page
        if len(text) > max_characters:
            message = f"{path} has over {max_characters:,} characters by page {number:,}."
            raise InvalidInput("input-too-large", message, "Split it, or give the relevant part.")
    if not text.strip():
        message = f"{path} has no text: its pages are images or blank, or its fonts name no letter."
        remedy = "Run it through OCR first, for example with ocrmypdf."
        raise InvalidInput("scanned-file", message, remedy)
    return text


def _read_docx(path: Path) -> str:
    import mammoth  # type: ignore[import-untyped]

    _check_size(path, path.stat().st_size, MAX_DOCUMENT_BYTES)
    with path.open("rb") as file:
        if file.read(len(_OLE_SIGNATURE)) == _OLE_SIGNATURE:  # Word's wrapper for a locked file.
            raise Encrypted
        members = zipfile.ZipFile(file).infolist()
        markup = sum(each.file_size for each in members if "/media/" not in each.filename)
        _check_size(path, markup, MAX_DOCX_MARKUP_BYTES, "bytes beside its pictures")
        converted = mammoth.convert_to_html(
            file,
            convert_image=mammoth.images.img_element(lambda image: {}),
            include_embedded_style_map=False,  # A file's own map could leave out any of its text.
        )
    return visible_text(converted.value)


def _check_size(path: Path, size: int, limit: int, unit: str = "bytes") -> None:
    if size == 0:
        raise _empty(path)
    if size > limit:
        message = f"{path} holds {size:,} {unit}; the limit is {limit:,}."
        raise InvalidInput("file-too-large", message, "Split it, or give the relevant part.")


def _empty(path: Path) -> InvalidInput:
    remedy = "Give a file with text, or leave it out."
    return InvalidInput("empty-file", f"{path} is empty.", remedy)
