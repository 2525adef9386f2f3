"""A web page as text for a model: what a reader sees, with headings, rows and links marked."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from urllib.parse import urljoin

from selectolax.lexbor import LexborHTMLParser, LexborNode

MAX_ELEMENTS = 40_000
"""Nesting costs a parser the square of its depth, so a page is read only this far."""

_NOT_READ = "script, style, template, svg, select, nav, [role=navigation], [hidden]"
_BLOCKS = (
    "address article aside blockquote br dd details div dl dt fieldset figure footer form header hr"
    " main ol p section summary table tr ul"
)
_AROUND = {
    **dict.fromkeys(_BLOCKS.split(), ("\n", "\n")),
    **{f"h{level}": (f"\n{'#' * level} ", "\n") for level in range(1, 7)},
    **dict.fromkeys(("td", "th"), ("", " | ")),
    **dict.fromkeys(("del", "s"), ("~~", "~~")),
    "li": ("\n- ", "\n"),
}
_ELEMENT = re.compile("<[A-Za-z]")
_SPACE = re.compile(r"\s+")


def readable(html: str | bytes, url: str) -> str:
    marked = html if isinstance(html, str) else html.decode("latin-1")
    if excess := next(islice(_ELEMENT.finditer(marked), MAX_ELEMENTS, None), None):
        start = readable(html[: excess.start()], url)
        return f"{start}\n[Only the first {MAX_ELEMENTS:,} elements of the page were read.]"
    page = LexborHTMLParser(html, encoding=True)
    if page.body is None:
        return ""
    for node in reversed(page.body.css(_NOT_READ)):  # Children before their parents.
        node.decompose()
    title = page.css_first("head > title")
    text = "".join([title.text() + "\n" if title else "", *_pieces(page.body, url)])
    lines = (line.rstrip().removesuffix(" |") for line in text.splitlines())
    return "\n".join(line for line in lines if line.strip())


def _pieces(root: LexborNode, url: str) -> Iterator[str]:
    """Without recursion, since a page can nest without end."""
    waiting: list[LexborNode | str] = [root]
    last = "\n"
    while waiting:
        node = waiting.pop()
        if isinstance(node, str):
            piece = node
        elif node.is_text_node:
            piece = _SPACE.sub(" ", node.text_content or "")
            piece = piece.lstrip() if last[-1].isspace() else piece
        elif node.tag == "pre":
            piece = f"\n{node.text()}\n"
        else:
            piece, after = _marks(node, url)
            waiting += [after, *reversed(list(node.iter(include_text=True)))]
        if piece:
            yield (last := piece)


def _marks(node: LexborNode, url: str) -> tuple[str, str]:
    if node.tag == "img":
        return node.attributes.get("alt") or "", ""
    if node.tag == "a" and (target := (node.attributes.get("href") or "").strip()):
        with suppress(ValueError):
            address = urljoin(url, target)
            if address.startswith("http") and not target.startswith("#"):
                return "[", f"]({address})"
    return _AROUND.get(node.tag or "", ("", ""))
