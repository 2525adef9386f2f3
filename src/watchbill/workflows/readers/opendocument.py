"""ODT, written out as HTML so that its tables and headings are read like any others."""

from html import escape
from pathlib import Path
from zipfile import ZipFile

from .archives import Element, attribute, name_of, open_archive, read_xml
from .markup import pieces_of
from .numbering import numeral
from .pieces import Encrypted, Omitted, Pieces, Unread
from .tables import MAX_SPAN
from .webpages import shown

_TAGS = {"p": "p", "table": "table", "table-row": "tr"}
_LEFT_OUT = ("tracked-changes", "annotation", "covered-table-cell", "binary-data", "desc", "title")
_NOT_TEXT: dict[str, Omitted] = {"image": "picture", "object": "object", "annotation": "comments"}


def read_odt(path: Path) -> Pieces:
    with open_archive(path) as archive:
        if b"encryption-data" in archive.read("META-INF/manifest.xml"):
            raise Encrypted
        parts = [name for name in ("styles.xml", "content.xml") if name in archive.namelist()]
        roots = [read_xml(archive, name) for name in parts]
        body = roots[-1].find("{*}body")
        _put_in_equations(body, archive)
    writer = _Writer(roots)
    html = writer.inside(body)
    yield from pieces_of(shown(html + "".join(writer.notes)))
    for tag, kind in _NOT_TEXT.items():
        if any("MathML" not in each.tag for each in body.iter(f"{{*}}{tag}")):
            yield Unread(kind)


def _put_in_equations(body: Element, archive: ZipFile) -> None:
    """Each is a file of MathML, with a picture of it in the same frame."""
    names = set(archive.namelist())
    for frame in body.findall(".//{*}frame[{*}object]"):
        name = attribute(frame.find("{*}object"), "href").removeprefix("./") + "/content.xml"
        if name in names and name_of(equation := read_xml(archive, name)) == "math":
            frame[:] = [equation]


class _Writer:
    def __init__(self, roots: list[Element]) -> None:
        self.notes: list[str] = []
        self._styles = {
            (name_of(style), attribute(style, "name")): style
            for root in roots
            for style in root.iter("{*}style", "{*}list-style")
        }
        self._open_lists: list[str] = []
        """The style of each."""
        self._numbers: list[str] = []
        self._reached: dict[tuple[str, int], int] = {}
        self._label = ""

    def inside(self, element: Element) -> str:
        children = [self._element(child) + escape(child.tail or "") for child in element]
        return escape(element.text or "") + "".join(children)

    def _element(self, element: Element) -> str:
        match kind := name_of(element):
            case _ if kind in _LEFT_OUT:
                return ""
            case _ if "MathML" in element.tag:
                return f"<{kind}>{self.inside(element).strip()}</{kind}>"
            case "s" | "tab":
                return " "
            case "line-break":
                return "<br>"
            case "list":
                return self._list(element)
            case "note":
                mark = escape(element.findtext("{*}note-citation") or "*")
                self._label = f"{mark}. "
                self.notes.append(self.inside(element.find("{*}note-body")))
                return f"<sup>[{mark}]</sup>"
            case "table-cell":
                columns, rows, times = (
                    int(attribute(element, f"number-{name}", "1"))
                    for name in ("columns-spanned", "rows-spanned", "columns-repeated")
                )
                cell = f"<td colspan={columns} rowspan={rows}>{self.inside(element)}</td>"
                return cell * min(times, MAX_SPAN)
        label = ""
        if kind in ("p", "h"):
            label, self._label = self._label, ""
        text = self._styled(element, label + self.inside(element))
        level = min(max(int(attribute(element, "outline-level") or 1), 1), 6)
        tag = f"h{level}" if kind == "h" else _TAGS.get(kind)
        return f"<{tag}>{text}</{tag}>" if tag else text

    def _styled(self, element: Element, text: str) -> str:
        style = self._styles.get(("style", attribute(element, "style-name")))
        look = None if style is None else style.find("{*}text-properties")
        if "none" in (attribute(look, "display"), attribute(element, "display")):
            return "" if name_of(element) in ("p", "h", "span", "section") else text
        if attribute(look, "text-line-through-style", "none") != "none":
            text = f"<s>{text}</s>"
        raised = not attribute(look, "text-position", "0").startswith(("0", "-", "sub"))
        return f"<sup>{text}</sup>" if raised else text

    def _list(self, element: Element) -> str:
        name = attribute(element, "style-name") or "".join(self._open_lists[-1:])
        self._open_lists.append(name)
        depth = len(self._open_lists)
        levels = self._styles.get(("list-style", name), ())
        level = next((each for each in levels if attribute(each, "level") == str(depth)), None)
        number = int(attribute(level, "start-value", "1")) - 1
        if attribute(element, "continue-numbering") == "true" or attribute(
            element, "continue-list"
        ):
            number = self._reached.get((name, depth), number)
        html = []
        for item in element:
            counted = name_of(item) == "list-item" and len(item) and name_of(item[0]) != "list"
            number = int(attribute(item, "start-value") or number + bool(counted))
            self._numbers[depth - 1 :] = [numeral(number, attribute(level, "num-format"))]
            self._label = self._item_label(level) if counted else ""
            html.append(self.inside(item))
        self._reached[name, depth] = number
        self._open_lists.pop()
        return "".join(html)

    def _item_label(self, level: Element | None) -> str:
        if not attribute(level, "num-format"):
            return "- "
        numbers = ".".join(self._numbers[-int(attribute(level, "display-levels", "1")) :])
        return escape(f"{attribute(level, 'num-prefix')}{numbers}{attribute(level, 'num-suffix')} ")
