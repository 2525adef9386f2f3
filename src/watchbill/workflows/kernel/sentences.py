"""The whole sentence or table row around a span of a paragraph.

Too much text misleads nobody, and too little may: so a stop that could be an abbreviation's ends
nothing, and nor does the end of a line, unless a row, a heading or an item of a list begins.
"""

import re
from collections.abc import Iterator

REACH = 1000
"""How far a sentence is followed on each side. Text with no stops is cut at a space there."""

_ABBREVIATION = re.compile(
    r"(?<!\w)(?:[^\W\d]|[A-Z][a-z]{1,2}|Prof|Corp|Dept|Sept|approx|etc|vs|cf|al|ca|pp|^\d+)\Z",
    re.MULTILINE,
)
_STOP = re.compile(r"""[.!?]["'”’»)\]]*+\s++|[。！？।؟][”’」』）]*+\s*+""")
_LINE_APART = re.compile(r"^(?:\||#+ ).*\n?|^(?=(?:[-*+•]|\d+[.)]) )", re.MULTILINE)


def whole_sentence(text: str, start: int, end: int) -> tuple[int, int]:
    """The span, widened to the sentences or rows that it touches."""
    first, last = max(0, start - REACH), min(len(text), end + REACH)
    opening, closing = text.rfind("\n", 0, start) + 1, text.find("\n", end)
    borders = [0, *_borders(text, first, last), len(text)]
    first = max((each for each in borders if first <= each <= start), default=-1)
    if first < 0:
        first = _after_a_space(text, start - REACH, start)
    last = min((each for each in borders if end <= each <= last), default=-1)
    if last < 0:
        last = _after_a_space(text, end + REACH, end + 2 * REACH)
    if text.startswith("|", opening):  # A stop inside a cell does not end its row.
        first, last = opening, closing if closing >= 0 else len(text)
    return first, first + len(text[first:last].rstrip())


def _borders(text: str, first: int, last: int) -> Iterator[int]:
    for stop in _STOP.finditer(text, first, last):
        shortened = stop[0][0] == "." and _ABBREVIATION.search(
            text, max(0, stop.start() - 8), stop.start()
        )
        following = text[stop.end() : stop.end() + 1]
        runs_on = stop[0][0].isascii() and following.islower()
        if not (shortened or runs_on):
            yield stop.end()
    for line in _LINE_APART.finditer(text, first, last):
        yield from line.span()


def _after_a_space(text: str, start: int, end: int) -> int:
    return text.find(" ", start, end) + 1 or start
