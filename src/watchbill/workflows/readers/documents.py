"""A file as text, by the reader that its name calls for, with its places marked."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..kernel.contracts import InvalidInput
from ..kernel.materials import PAGE_END, PART
from .books import read_epub
from .mail import read_eml, read_msg
from .opendocument import read_odt
from .pdf import read_pdf
from .pieces import Encrypted, PageEnd, Part, Pieces, TooLarge, Unread, one_line
from .sheets import read_csv, read_xlsx
from .slides import read_pptx
from .webpages import read_page
from .word import read_docx

MAX_TEXT_BYTES = 10 * 1024 * 1024
MAX_DOCUMENT_BYTES = 200 * 1024 * 1024

_HEADING = re.compile(rf"(?:{PART}.*)?\s*#+ +(\S.{{0,119}})(?:\n|$)")
_OTHER_FORMAT = re.compile(
    r"\.(rtf|doc|od[spg]|pages|key|numbers|wps|xlsb?|ppt|zip|gz|png|jpe?g|gif|tiff?|webp|heic)"
)
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\ud800-\udfff]")
"""With these gone, a document's own text cannot pass for the name of a part."""
_SPLIT = "Split it, or give the relevant part."


class Document(NamedTuple):
    text: str
    unread: list[Unread]


def as_materials(names: Sequence[str], texts: Sequence[str]) -> list[dict[str, str]]:
    """A material for each file, whose id is the file's name, or its path if two names agree."""
    clash = len({Path(name).name for name in names}) < len(names)
    materials = []
    for name, text in zip(names, texts, strict=True):
        identifier = name if "://" in name else str(Path(name)) if clash else Path(name).name
        heading = _HEADING.match(text)
        title = heading[1].strip() if heading else identifier
        materials.append({"id": identifier, "title": title, "text": text, "sourceRef": name})
    return materials


def read_document(path: Path, max_characters: int) -> Document:
    """A PDF, which is slow to read, is refused as soon as it passes `max_characters`."""
    try:
        return _read(path, max_characters)
    except (InvalidInput, ImportError, MemoryError):
        raise
    except OSError as error:
        message = f"Cannot read {path}: {error.strerror or error}."
        remedy = "Check the path and its permissions."
        raise InvalidInput("unreadable-file", message, remedy) from error
    except Encrypted as error:
        remedy = "Save a copy without a password."
        raise InvalidInput("encrypted-file", f"{path} is encrypted.", remedy) from error
    except TooLarge as error:
        raise InvalidInput("file-too-large", f"{path} {error}.", _SPLIT) from error
    except RecursionError as error:
        raise InvalidInput("file-too-large", f"{path} is nested too deeply.", _SPLIT) from error
    except Exception as error:  # The parsers raise all manner of things at a damaged file.
        cause = one_line(str(error))[:200]
        message = f"{path} is damaged, or is not the kind of file that its name says ({cause})."
        remedy = "Export it again, or save it as text."
        raise InvalidInput("damaged-file", message, remedy) from error


def _read(path: Path, max_characters: int) -> Document:
    suffix = path.suffix.lower()
    if _OTHER_FORMAT.fullmatch(suffix):
        message = f"{path} is a {suffix} file, which cannot be read."
        remedy = "Save it as PDF, DOCX, PPTX, XLSX, HTML or plain text."
        raise InvalidInput("unknown-format", message, remedy)
    reader, max_bytes = FORMATS.get(suffix, (_read_plain, MAX_TEXT_BYTES))
    if (size := path.stat().st_size) > max_bytes:
        raise TooLarge(f"holds {size:,} bytes; the limit is {max_bytes:,}")
    is_slow = reader is read_pdf
    pieces = reader(path) if size or not path.is_file() else iter(())
    document = _joined(path, pieces, max_characters if is_slow else MAX_TEXT_BYTES)
    if re.sub(f"{PART}.*", "", document.text).strip():
        return document
    if any(each.kind in ("page", "picture") for each in document.unread):
        message = f"{path} has no text: it is pictures or blank, or its fonts name no letter."
        remedy = "Run it through OCR first, for example with ocrmypdf."
        raise InvalidInput("scanned-file", message, remedy)
    raise InvalidInput("empty-file", f"{path} is empty.", "Give a file with text, or leave it out.")


def _joined(path: Path, pieces: Pieces, max_characters: int) -> Document:
    texts: list[str] = []
    unread: dict[Unread, None] = {}
    size, page, part = 0, 1, ""
    for piece in pieces:
        if isinstance(piece, Unread):
            unread[Unread(piece.kind, one_line(_clean(piece.where or part))[:200])] = None
        elif isinstance(piece, PageEnd):
            texts.append(PAGE_END)
            page += 1
        elif isinstance(piece, Part):
            part = one_line(_clean(piece.name))
            texts.append(PART + part)
        elif piece.strip():
            texts.append(_clean(piece))
            size += len(piece)
        if size > max_characters:
            where = f" by page {page:,}" if page > 1 else ""
            message = f"{path} has over {max_characters:,} characters{where}."
            raise InvalidInput("input-too-large", message, _SPLIT)
    return Document("\n\n".join(texts), list(unread))


def _clean(text: str) -> str:
    return _CONTROL.sub("\ufffd", text).replace("\v", "\n")


def _plain_text(path: Path) -> str:
    """UTF-8, or UTF-16 with its byte-order mark. A file does not say which code page it is in."""
    import webencodings

    with path.open("rb") as file:
        data = file.read(MAX_TEXT_BYTES + 1)
    if len(data) > MAX_TEXT_BYTES:  # A pipe has no size to ask for.
        raise TooLarge(f"holds over {MAX_TEXT_BYTES:,} bytes")
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := webencodings.decode(data, "utf-8", "strict")[0]):
            return re.sub("\r\n?", "\n", text)
    remedy = "Save it as UTF-8, or give a PDF or DOCX."
    if path.suffix.lower() in (".csv", ".tsv"):
        remedy = 'Save it as UTF-8 (in Excel, choose "CSV UTF-8"), or give the XLSX.'
    raise InvalidInput("not-utf-8", f"{path} is not UTF-8 text.", remedy)


def _read_plain(path: Path) -> Pieces:
    yield _plain_text(path)


def _read_csv(path: Path) -> Pieces:
    return read_csv(_plain_text(path))


FORMATS: dict[str, tuple[Callable[[Path], Pieces], int]] = {
    **dict.fromkeys((".html", ".htm", ".xhtml"), (read_page, MAX_TEXT_BYTES)),
    **dict.fromkeys((".csv", ".tsv"), (_read_csv, MAX_TEXT_BYTES)),
    **dict.fromkeys((".xlsx", ".xlsm"), (read_xlsx, MAX_DOCUMENT_BYTES)),
    ".pdf": (read_pdf, MAX_DOCUMENT_BYTES),
    ".docx": (read_docx, MAX_DOCUMENT_BYTES),
    ".pptx": (read_pptx, MAX_DOCUMENT_BYTES),
    ".odt": (read_odt, MAX_DOCUMENT_BYTES),
    ".epub": (read_epub, MAX_DOCUMENT_BYTES),
    ".eml": (read_eml, MAX_DOCUMENT_BYTES),
    ".msg": (read_msg, MAX_DOCUMENT_BYTES),
}
