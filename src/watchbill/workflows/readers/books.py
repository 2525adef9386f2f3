"""EPUB: each file of the book's spine, in order, as a section under its first heading."""

import posixpath
import re
from pathlib import Path
from urllib.parse import unquote

from .archives import open_archive, read_xml
from .markup import pieces_of
from .pieces import Encrypted, Part, Pieces, Unread, one_line
from .webpages import decoded, shown

# HTML knows no <title/>, and would take the rest of the file for the title.
_SELF_CLOSED = re.compile(r"<(?!br\b)([a-z][a-z0-9]*)(\s[^<>]*)?/>")


def read_epub(path: Path) -> Pieces:
    with open_archive(path) as archive:
        name = read_xml(archive, "META-INF/container.xml").find(".//{*}rootfile").get("full-path")
        package = read_xml(archive, name)
        items = {item.get("id"): item for item in package.iterfind(".//{*}item")}
        locked = set()
        if "META-INF/encryption.xml" in archive.namelist():
            references = read_xml(archive, "META-INF/encryption.xml").iter("{*}CipherReference")
            locked = {unquote(each.get("URI")) for each in references}
        spine = dict.fromkeys(each.get("idref") for each in package.iterfind(".//{*}itemref"))
        for number, item in enumerate((items[each] for each in spine), start=1):
            href = unquote(item.get("href"))
            member = posixpath.normpath(posixpath.join(posixpath.dirname(name), href))
            if member in locked:
                raise Encrypted
            if "html" not in item.get("media-type", "html"):
                yield Unread("picture", f"section {number}")
                continue
            body = shown(_SELF_CLOSED.sub(r"<\1\2></\1>", decoded(archive.read(member))))
            heading = body.css_first("h1, h2, h3")
            title = "" if heading is None else one_line(heading.text())[:80]
            yield Part(f"section {title or number}")
            yield from pieces_of(body)
