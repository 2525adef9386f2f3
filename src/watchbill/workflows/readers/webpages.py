"""A web page's main content: what a browser shows of it, less the site's menus and banners.

A block is left out for what the page calls it, or for being mostly links, and never for being
short. So a price list keeps its rows, at the cost of a stray line of a menu here and there.
"""

import re
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING

from ..kernel.contracts import InvalidInput
from .markup import MAX_DEPTH, TOO_DEEP, pieces_of
from .pieces import Pieces, TooLarge

if TYPE_CHECKING:
    from selectolax.lexbor import LexborHTMLParser, LexborNode

_NEVER_SHOWN = (
    "script, style, template, noscript, dialog:not([open]), select, a.headerlink, "
    "[hidden]:not([hidden=until-found]), .sr-only, .visually-hidden, .screen-reader-text"
)
_HIDING = re.compile(
    r"(?<![\w-])(display\s*:\s*none|visibility\s*:\s*(hidden|collapse)|"
    r"opacity\s*:\s*0(\.0*)?\s*(;|!|$)|(left|top|text-indent)\s*:\s*-\d{4})",
    re.IGNORECASE,
)
_NO_SIZE = re.compile(r"font-size\s*:\s*0[a-z%]*\s*(;|!|$)", re.IGNORECASE)
_DECLARED = re.compile(
    rb"""<(?:meta|\?xml)\s[^<>]*?(?:charset|encoding)\s*=\s*["']?\s*(?!utf-16)([\w-]+)""", re.I
)
_NESTING = re.compile(r"<(/?)(?:div|span|section|blockquote|table|[uo]l|[biu])[\s>]", re.I)
_FURNITURE = (
    "nav, [role=navigation], [role=banner], [role=contentinfo], [role=search], [role=menu], "
    "[role=menubar], [role=complementary], [role=dialog], button:not(:is(h2, h3, h4, dt) *), "
    ":is(header, footer, aside):not(:is(main, article, section, blockquote, [role=main]) *)"
)
_FURNITURE_NAME = re.compile(
    r"((site|main|top|global|page)[-_]?)?(nav(bar|igation|box)?|menu|sidebar|footer|breadcrumbs?)|"
    r"cookie[-_]?(banner|notice|consent|bar)|(social|share)[-_]?(links|buttons)|mw-editsection",
    re.IGNORECASE,
)


def read_page(path: Path) -> Pieces:
    html = path.read_bytes()
    body = shown(decoded(html))
    # A stray byte is tolerable, but in the wrong encoding every accent or character is lost.
    foreign = re.sub(r"[\0-\x7f]+", "", body.text())
    if foreign.count("\ufffd") - html.count("\ufffd".encode()) > len(foreign) / 2:
        message = f"{path} is not UTF-8 text, nor in an encoding that it declares."
        raise InvalidInput("not-utf-8", message, "Save it as UTF-8.")
    main = _main_of(body)
    named = [node for node in main.css("[class], [id]") if _is_named_as_furniture(node)]
    whole = _size(main)
    # A page may put all that it says in a <header>, or be nothing but a list of links.
    furniture = [*main.css(_FURNITURE), *named, *filter(_is_menu, main.css("ul, div, table"))]
    furniture = [node for node in furniture if _size(node) < whole and not _holds_title(node)]
    everything = list(pieces_of(main))
    _remove(furniture)
    yield from pieces_of(main) if _size(main) else everything


def decoded(html: bytes) -> str:
    """By its byte-order mark, or what it declares, read as a browser does, or else as UTF-8."""
    import webencodings

    declared = _DECLARED.search(html)
    label = declared[1].decode() if declared else "utf-8"
    text: str = webencodings.decode(html, webencodings.lookup(label) or "utf-8")[0]
    return text


def shown(html: str) -> "LexborNode":
    """A document's body without what is hidden."""
    from selectolax.lexbor import LexborHTMLParser

    _check_nesting(html)
    page = LexborHTMLParser(html)
    if (body := page.body) is None:
        raise ValueError("it has only frames")
    styled = [node for node in body.css("[style]") if _hides_itself(node)]
    hidden = [*_hidden_by_style_sheets(page), *body.css(_NEVER_SHOWN), *styled]
    # A page that hides its whole body has a script to show it.
    _remove([node for node in hidden if node.tag not in ("html", "body")])
    return body


def _check_nesting(html: str) -> None:
    """Roughly, since parsing takes time by the square of the depth. `pieces_of` is exact."""
    steps = (-1 if closing else 1 for closing in _NESTING.findall(html))
    if max(accumulate(steps), default=0) > 10 * MAX_DEPTH:
        raise TooLarge(TOO_DEEP)


def _hides_itself(node: "LexborNode") -> bool:
    style = node.attributes.get("style") or ""
    # Mail sets no size on a wrapper to close its gaps, and then a size on each child.
    has_no_size = _NO_SIZE.search(style) and next(node.iter(), None) is None
    return bool(_HIDING.search(style) or has_no_size)


def _hidden_by_style_sheets(page: "LexborHTMLParser") -> list["LexborNode"]:
    """By the page's own rules for every screen. A later rule that shows an element again wins."""
    from selectolax.lexbor import SelectolaxError

    hidden: dict[int, LexborNode] = {}
    for sheet in page.css("style:not([media=print], noscript *)"):
        for selector, declarations, always in _rules(sheet.text()):
            hides = _HIDING.search(declarations)
            with suppress(SelectolaxError):
                if hides and always and "::" not in selector:
                    hidden |= {node.mem_id: node for node in page.css(selector)}
                elif hidden and not hides and re.search("display|visibility|opacity", declarations):
                    for node in page.css(selector):
                        hidden.pop(node.mem_id, None)
    return list(hidden.values())


def _rules(sheet: str) -> list[tuple[str, str, bool]]:
    """Each selector, its declarations, and whether it is outside any @media or the like."""
    rules, opened, text = [], [], ""
    for token in re.split("([{}])", re.sub(r"/\*.*?(\*/|\Z)", "", sheet, flags=re.DOTALL)):
        if token == "{":
            opened.append(text.rpartition(";")[2].strip())
        elif token == "}" and opened:
            selector = opened.pop()
            if selector and not selector.startswith("@"):
                rules.append((selector, text, not opened))
        text = token
    return rules


def _main_of(body: "LexborNode") -> "LexborNode":
    """The one element that the page marks as its content, unless most of its prose is elsewhere."""
    for selector, share in (("main, [role=main]", 0.2), ("article:not(article *)", 0.7)):
        found = body.css(selector)
        if len(found) == 1 and _prose(found[0]) > share * _prose(body):
            return found[0]
    return body


def _is_named_as_furniture(node: "LexborNode") -> bool:
    """A restaurant's "menu" is content, so most names count only on a block of links."""
    names = f"{node.attributes.get('class') or ''} {node.attributes.get('id') or ''}".split()
    named = [name.lower() for name in names if _FURNITURE_NAME.fullmatch(name)]
    if any(name.startswith("cookie") or name.endswith("footer") for name in named):
        return node.tag not in ("tr", "td", "section")
    return bool(named) and _prose(node) < 0.7 * _size(node)


def _is_menu(node: "LexborNode") -> bool:
    links = len(node.css("a[href]"))
    is_data = node.tag == "table" and node.css_first("th") is not None
    return links >= 3 and not is_data and _prose(node) < 0.1 * _size(node) < 4 * links


def _holds_title(node: "LexborNode") -> bool:
    return node.tag != "nav" and any(_prose(heading) for heading in node.css("h1:not(a *)"))


def _size(node: "LexborNode") -> int:
    return len(re.sub(r"\W+", "", node.text()))


def _prose(node: "LexborNode") -> int:
    return _size(node) - sum(map(_size, node.css("a[href]")))


def _remove(nodes: list["LexborNode"]) -> None:
    for node in {node.mem_id: node for node in nodes}.values():
        node.decompose(recursive=False)
