"""HTML as text: headings, lists and rows as in Markdown, and no links or emphasis."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from . import tables
from .pieces import Pieces, TooLarge, Unread, one_line

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

MAX_DEPTH = 200
TOO_DEEP = f"has elements nested more than {MAX_DEPTH} deep"

_UNSEEN = {"script", "style", "title", "template", "noscript", "head", "svg", "rp", "annotation"}
_HEADING = re.compile("h[1-6]")
_BLOCK = re.compile(
    "p|div|pre|hr|blockquote|address|article|aside|section|header|footer|main|nav|center|"
    "d[ltd]|figure|figcaption|caption|details|summary|form|fieldset|legend|option|li|t[rdh]"
)
_MARKS = {"sup": "^", "s": "~~", "del": "~~", "strike": "~~"}  # Or 10² would read 102.
_EMBEDDED = "iframe, object, embed, video, audio, canvas"
_SPACES = re.compile(r"[ \t\r\n\f]+")
_BREAK = "\n\n"


def pieces_of(root: "LexborNode") -> Pieces:
    lines = (_SPACES.sub(" ", line).strip() for line in _text(root, 0).split("\n"))
    yield re.sub(r"\n{3,}", _BREAK, "\n".join(lines)).strip()
    if root.css_first("img") is not None:
        yield Unread("picture")
    if root.css_first(_EMBEDDED) is not None:
        yield Unread("object")


def _text(node: "LexborNode", depth: int, preformatted: bool = False) -> str:
    tag = node.tag or ""
    if node.is_text_node:
        text = node.text_content or ""
        return text if preformatted else _SPACES.sub(" ", text)
    if not node.is_element_node or tag in _UNSEEN or tag == "iframe":
        return ""
    if depth > MAX_DEPTH:
        raise TooLarge(TOO_DEEP)
    if tag == "br":
        return "\n"
    if tag == "math" and (formula := node.attributes.get("alttext")):
        return formula
    if tag in ("ul", "ol"):
        return _BREAK + "\n".join(_items(node, depth + 1)) + _BREAK
    if tag == "table" and not _is_layout(node):
        return _BREAK + _BREAK.join(_table(node, depth + 1)) + _BREAK
    preformatted |= tag == "pre"
    parts = [_text(child, depth + 1, preformatted) for child in node.iter(include_text=True)]
    return _formula(tag, parts) or _marked(tag, "".join(parts))


def _marked(tag: str, text: str) -> str:
    if _HEADING.fullmatch(tag) and text.strip():
        return f"{_BREAK}{'#' * int(tag[1])} {one_line(text)}{_BREAK}"
    if _BLOCK.fullmatch(tag):
        return _BREAK + text + _BREAK
    mark = _MARKS.get(tag, "") if text.strip() else ""
    return mark + text + mark


def _formula(tag: str, parts: list[str]) -> str | None:
    """MathML in one line, where its parts would otherwise run together."""
    forms = {
        "mfrac": "({})/({})",
        "msup": "{}^({})",
        "msub": "{}_({})",
        "msubsup": "{}_({})^({})",
        "munderover": "{}_({})^({})",
        "mroot": "({})^(1/{})",
    }
    if tag == "msqrt":
        return f"√({''.join(parts).strip()})"
    if tag in forms:
        return forms[tag].format(*[part.strip() for part in parts if part.strip()], "", "", "")
    return None


def _items(node: "LexborNode", depth: int) -> Iterator[str]:
    number = _number(node, "start", 1)
    for child in node.iter(include_text=True):
        text = re.sub(r"\s*\n\s*", "\n", _text(child, depth).strip())
        if child.tag == "li":
            number = _number(child, "value", number)
            text = text and (f"{number}. " if node.tag == "ol" else "- ") + text
            number += 1
        if text:
            yield text


def _is_layout(table: "LexborNode") -> bool:
    """Older pages and mail lay out all their text in tables, which have no rows worth the name."""
    if table.attributes.get("role") in ("presentation", "none"):
        return True
    cells = [cell for row in _rows(table) for cell in row]
    return len(cells) < 2 or any(cell.css_first("table, h1, h2") is not None for cell in cells)


def _rows(table: "LexborNode") -> list[list["LexborNode"]]:
    rows = [row for group in table.iter() for row in group.iter() if row.tag == "tr"]
    return [[cell for cell in row.iter() if cell.tag in ("td", "th")] for row in rows]


def _table(table: "LexborNode", depth: int) -> Iterator[str]:
    yield from (_text(child, depth) for child in table.iter() if child.tag == "caption")
    rows = (
        [
            tables.Cell(
                _text(cell, depth), _number(cell, "colspan", 1), _number(cell, "rowspan", 1)
            )
            for cell in row
        ]
        for row in _rows(table)
    )
    yield from tables.paragraphs(tables.unmerged(rows))


def _number(node: "LexborNode", name: str, default: int) -> int:
    typed = (node.attributes.get(name) or "").strip()
    return int(typed) if re.fullmatch("[0-9]{1,9}", typed) else default
