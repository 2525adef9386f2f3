"""What a reader sees of HTML: headings, lists and rows as in Markdown, and no links or emphasis.

It builds no tree. HTML may leave out `</p>`, `</li>` and `</td>`, which in a tree would nest each
element in the one before.
"""

import re
from html.parser import HTMLParser

_UNSEEN = ("script", "style", "title", "template", "noscript")
_LISTS = ("ul", "ol")
_HEADING = re.compile("h[1-6]")
_BLOCK = re.compile(
    "p|div|pre|hr|blockquote|address|article|aside|section|header|footer|main|nav|center|"
    "d[ltd]|figure|figcaption|caption|details|summary|form|fieldset|legend|option"
)
_MARKS = {"sup": "^", "s": "~~", "del": "~~", "strike": "~~"}  # Or 10² would read 102.
_SPACES = re.compile(r"[ \t\n\f]+")


def visible_text(html: str) -> str:
    page = _Page()
    page.feed(html + "\n")
    # What is left starts with markup that never ends. close() may take quadratic time over it.
    if page.rawdata.strip():
        raise ValueError(f"a tag or a comment in line {page.getpos()[0]:,} is never closed")
    lines = (_SPACES.sub(" ", line).strip() for line in "".join(page.pieces).split("\n"))
    text = "\n".join(line if line.strip("#") else "" for line in lines)
    return re.sub(r"\n{3,}", "\n\n", text).strip()


class _Page(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._unseen = 0
        self._preformatted = False
        self._numbers: list[int | None] = []
        """For each open list, its next item's number, or None if it has bullets."""
        self._block_ended = False
        self._just_opened = False
        """In a heading, an item or a cell that has no text yet, where a block starts no line."""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._unseen += tag in _UNSEEN
        if self._unseen:
            return
        self._preformatted |= tag == "pre"
        if tag in _LISTS:
            start = dict(attrs).get("start") or ""
            self._open("" if self._numbers else "\n\n")
            first = int(start) if re.fullmatch("[0-9]{1,9}", start) else 1
            self._numbers.append(first if tag == "ol" else None)
        elif tag == "li":
            self._open_item()
        elif _HEADING.fullmatch(tag):
            self._open(f"\n\n{'#' * int(tag[1])} ")
        elif opening := {"table": "\n\n", "tr": "\n", "td": " | ", "th": " | "}.get(tag):
            self._open(opening)
        elif tag == "br":
            self.pieces.append("\n")
        else:
            self._pass_edge(tag)

    def handle_endtag(self, tag: str) -> None:
        if self._unseen:
            self._unseen -= tag in _UNSEEN
            return
        self._preformatted &= tag != "pre"
        if tag in _LISTS and self._numbers:
            self._numbers.pop()
        if tag in (*_LISTS, "table") or _HEADING.fullmatch(tag):
            self._just_opened = False
            self._block_ended = True
        else:
            self._pass_edge(tag)

    def handle_data(self, data: str) -> None:
        if self._unseen:
            return
        if data.strip():
            if self._block_ended:
                self.pieces.append("\n\n")
            self._block_ended = self._just_opened = False
        self.pieces.append(data if self._preformatted else _SPACES.sub(" ", data))

    def _pass_edge(self, tag: str) -> None:
        if _BLOCK.fullmatch(tag):
            self._block_ended = not self._just_opened
        elif tag in _MARKS:
            self.handle_data(_MARKS[tag])

    def _open_item(self) -> None:
        number = self._numbers[-1] if self._numbers else None
        if number is not None:
            self._numbers[-1] = number + 1
        self._open("\n- " if number is None else f"\n{number}. ")

    def _open(self, opening: str) -> None:
        self.pieces.append(opening)
        self._block_ended = False
        self._just_opened = True
