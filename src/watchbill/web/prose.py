"""Text from models, files and users as HTML that can do nothing.

Raw HTML stays text. An image is never fetched, since its address alone can carry data away, and
becomes a link. A link is kept only if it is absolute and leads to the web or to mail.
"""

import json
import re
import unicodedata
from collections.abc import Sequence
from functools import cache

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token
from markupsafe import Markup

MAX_MARKDOWN = 100_000
"""Characters. Longer text is shown as it is, which takes no time."""

_FOLLOWABLE = re.compile(r"(https?://|mailto:)", re.IGNORECASE)
_TOP_HEADING = 3
_EXCERPT_LENGTH = 200


def markdown(text: str) -> Markup:
    if len(text) > MAX_MARKDOWN:
        return Markup("<pre>{}</pre>").format(text)
    return Markup(_parser().render(text))


def excerpt(text: str) -> str:
    """The start of some Markdown as plain words on one line. What is no markup stays as it is."""
    words = []
    for block in _parser().parse(text[:_EXCERPT_LENGTH]):
        inline = (
            " " if each.type.endswith("break") else each.content for each in block.children or ()
        )
        words.append("".join(inline) if block.type == "inline" else block.content)
    return " ".join(" ".join(words).split())


def spelt_out(text: str) -> str:
    """For what is being approved: characters that hide or reorder text are shown as escapes."""
    if text.isprintable():
        return text
    return "".join(
        ascii(each)[1:-1]
        if unicodedata.category(each) in ("Cc", "Cf") and each not in "\t\n"
        else each
        for each in text
    )


def indented(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2)


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:  # noqa: N802 - The library's name.
        return bool(_FOLLOWABLE.match(url))


@cache
def _parser() -> MarkdownIt:
    parser = _Parser("js-default", {"html": False, "breaks": True, "maxNesting": 20})
    parser.core.ruler.push("fit_the_page", _fit_the_page)
    return parser


def _fit_the_page(state: StateCore) -> None:
    for token in state.tokens:
        if token.type in ("heading_open", "heading_close"):
            token.tag = f"h{min(6, int(token.tag[1]) + _TOP_HEADING - 1)}"
        if style := token.attrs.pop("style", None):  # The page's policy allows no inline style.
            token.attrSet("class", str(style).replace("text-align:", "align-"))
        if token.children:
            token.children = _disarmed(token.children)


def _disarmed(inline: Sequence[Token]) -> list[Token]:
    kept = []
    for token in inline:
        if token.type == "image":
            words = Token("text", "", 0, content=f"[image: {token.content or 'not loaded'}]")
            link = Token("link_open", "a", 1, attrs={"href": token.attrs["src"]})
            kept += [link, words, Token("link_close", "a", -1)]
        else:
            kept.append(token)
    for link in (token for token in kept if token.type == "link_open"):
        link.attrs |= {"rel": "noopener noreferrer nofollow", "title": link.attrs["href"]}
    return kept
