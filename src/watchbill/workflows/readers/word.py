"""DOCX, by mammoth. What mammoth would drop or count anew is first written out as plain text."""

import io
import re
from pathlib import Path
from zipfile import ZipFile

from .archives import Element, attribute, open_archive, read_xml
from .equations import equation_text
from .markup import pieces_of
from .numbering import WordLists
from .pieces import Omitted, Pieces, Unread, one_line
from .webpages import shown

_WITH_TEXT = re.compile(r"word/(document\d*|footnotes|endnotes)\.xml")
_MARGINS = re.compile(r"word/(header|footer)\d*\.xml")
_NOT_TEXT: dict[str, Omitted] = {
    "blip": "picture",
    "imagedata": "picture",
    "chart": "chart",
    "relIds": "object",
    "OLEObject": "object",
    "altChunk": "object",
    "commentReference": "comments",
}
_STYLES = "p[style-name='Title'] => h1:fresh"


def read_docx(path: Path) -> Pieces:
    import mammoth
    from lxml import etree

    prepared = io.BytesIO()
    with open_archive(path) as archive, ZipFile(prepared, "w") as copy:
        names = sorted(set(archive.namelist()))
        numbering, styles = (
            read_xml(archive, name) if name in names else None
            for name in ("word/numbering.xml", "word/styles.xml")
        )
        margins = [read_xml(archive, name) for name in names if _MARGINS.fullmatch(name)]
        for name in names:
            if _WITH_TEXT.fullmatch(name):
                root = read_xml(archive, name)
                found = [tag for tag in _NOT_TEXT if root.find(f".//{{*}}{tag}") is not None]
                yield from (Unread(_NOT_TEXT[tag]) for tag in found)
                _write_out(root, WordLists(numbering, styles))
                copy.writestr(name, etree.tostring(root))
            elif numbering is not None and name == "word/numbering.xml":
                # Emptied, so that mammoth sees no list to number.
                copy.writestr(name, etree.tostring(etree.Element(numbering.tag)))
            elif name.endswith((".xml", ".rels")):
                copy.writestr(name, archive.read(name))
    html = mammoth.convert_to_html(
        prepared,
        style_map=_STYLES,
        convert_image=lambda image: [],
        include_embedded_style_map=False,  # A file's own map could leave out any of its text.
    ).value
    body = shown(html)
    for link_back in body.css("a[href*='note-ref-']"):
        link_back.decompose()
    yield from pieces_of(body)
    lines = (_plain(paragraph) for margin in margins for paragraph in margin.iter("{*}p"))
    yield "\n".join(dict.fromkeys(line for line in lines if any(map(str.isalpha, line))))


def _write_out(root: Element, lists: WordLists) -> None:
    word = root.tag.partition("}")[0] + "}"

    def run(text: str) -> Element:
        made = root.makeelement(f"{word}r")
        made.append(root.makeelement(f"{word}t"))
        made[0].text = text
        return made

    for hidden in root.findall(".//{*}r/{*}rPr/{*}vanish"):
        if attribute(hidden, "val") not in ("0", "false", "off"):
            for text in hidden.getparent().getparent().iterfind("{*}t"):
                text.text = ""
    for tag in ("oMathPara", "oMath"):
        for equation in root.findall(f".//{{*}}{tag}"):
            equation.getparent().replace(equation, run(equation_text(equation)))
    for wrapper in list(root.iter(f"{word}moveTo", f"{word}fldSimple", f"{word}customXml")):
        wrapper.tag = f"{word}smartTag"  # mammoth reads through this one, and skips those.
    for choice in root.findall(".//{*}AlternateContent[{*}Fallback]/{*}Choice"):
        choice.clear()  # mammoth reads the fallback, and a list in both would count twice.
    for paragraph in list(root.iter(f"{word}p")):
        deleted = paragraph.find("{*}pPr/{*}rPr/{*}del") is not None
        if not deleted and (label := lists.label(paragraph)) and _plain(paragraph):
            paragraph.insert(len(paragraph.findall("{*}pPr")), run(f"{label} "))


def _plain(paragraph: Element) -> str:
    texts = paragraph.iter("{*}t", "{*}tab")
    return one_line("".join(" " if each.text is None else each.text for each in texts))
