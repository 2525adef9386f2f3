"""The ZIP files of XML that DOCX, PPTX, XLSX, ODT and EPUB all are."""

from pathlib import Path
from typing import Any
from zipfile import ZipFile

from .pieces import Encrypted, TooLarge

MAX_MEMBERS = 20_000
MAX_UNPACKED_BYTES = 500 * 1024 * 1024
MAX_MARKUP_BYTES = 50 * 1024 * 1024

Element = Any
"""One of lxml's, which has no type annotations."""

_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
_MARKUP = (".xml", ".rels", ".xhtml", ".html", ".htm", ".opf")


def open_archive(path: Path) -> ZipFile:
    """`zipfile` gives no more of a member than its stated size, so those sizes can be trusted."""
    with path.open("rb") as file:
        if file.read(len(_OLE_SIGNATURE)) == _OLE_SIGNATURE:  # Office's wrapper for a locked file.
            raise Encrypted
    with ZipFile(path) as archive:
        members = archive.infolist()
    markup = [each for each in members if each.filename.lower().endswith(_MARKUP)]
    for size, limit, unit in (
        (len(members), MAX_MEMBERS, "packed files"),
        (sum(each.file_size for each in markup), MAX_MARKUP_BYTES, "bytes of markup, unpacked"),
        (sum(each.file_size for each in members), MAX_UNPACKED_BYTES, "bytes, unpacked"),
    ):
        if size > limit:
            raise TooLarge(f"holds {size:,} {unit}; the limit is {limit:,}")
    return ZipFile(path)


def read_xml(archive: ZipFile, name: str) -> Element:
    """No entity is expanded or fetched, and libxml2 refuses nesting deeper than 256."""
    from lxml import etree

    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
    return etree.fromstring(archive.read(name), parser)


def name_of(element: Element) -> str:
    """Its tag without the namespace, of which Office has two sets."""
    return str(element.tag).rpartition("}")[2]


def attribute(element: Element | None, name: str, default: str = "") -> str:
    """By its name in any namespace."""
    items = () if element is None else element.items()
    return next((value for key, value in items if key.rpartition("}")[2] == name), default)
