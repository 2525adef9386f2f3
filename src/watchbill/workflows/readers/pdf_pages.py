"""A sentence that runs over the end of a page is kept whole, on one of the two.

Between its halves there may be a footnote, a page number, a running head or a caption.
"""

import re

from ..kernel.sentences import whole_sentence

_NEAR = 3
"""How many paragraphs from the edge of its page a half may be."""
_UNFINISHED = re.compile(r"[^|#].{30,}[\w,;，、\-\xad]|.{10,}[\u2e80-\u9fff，、]", re.DOTALL)
_PROSE = re.compile(r"[^\d\s][.!?][\"'”’)]*(\s|$)|\d\.$|[。！？]|\n.*\n")
"""The end of a sentence, or several lines. A heading has neither."""


def join_across(before: list[str], after: list[str]) -> None:
    """Change the paragraphs of two pages in place. The sentence goes to the page that it opens on,
    unless the other would then have nothing."""
    if (halves := _halves(before, after)) is None:
        return
    tail, head = halves
    text, seam = f"{before[tail]}\n{after[head]}", len(before[tail])
    start, end = whole_sentence(text, seam - 1, seam + 2)
    cut = end if after[1:] or text[end:].strip() else start
    if cut or any(before[:tail] + before[tail + 1 :]):
        before[tail], after[head] = text[:cut].rstrip(), text[cut:].lstrip()


def _halves(before: list[str], after: list[str]) -> tuple[int, int] | None:
    repeated = {"", *{*map(_letters, before)} & {*map(_letters, after)}}
    last = [n for n, text in enumerate(before) if _letters(text) not in repeated][-_NEAR:]
    first = [n for n, text in enumerate(after) if _letters(text) not in repeated][:_NEAR]
    tails = [n for n in last if not before[n].startswith("|") and _UNFINISHED.fullmatch(before[n])]
    if not (tails and first):
        return None
    tail = max(tails, key=lambda n: ("\n" in before[n], n))  # A footer is one line.
    prose = [n for n in first if after[n][0].isalnum() and _PROSE.search(after[n])]
    # A name, a number or Chinese does not show that it goes on, so nothing may lie between.
    heads = [n for n in prose if after[n][0].islower() or (tail, n) == (last[-1], first[0])]
    return (tail, heads[0]) if heads else None


def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, text))
