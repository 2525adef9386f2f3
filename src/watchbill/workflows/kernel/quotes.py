"""Finding a quote in its paragraph.

A quote is found when its tokens are a run of the paragraph's tokens, and the run cuts no word or
number. A hyphen at the end of a line may break a word (evalu-ation) or belong to it (well-known),
and only the other text can tell which. So such a word is joined if the other text has it whole.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from .tokens import Tokenised

# A material's quotes tend to come from the same few paragraphs.
_tokenised_paragraph = lru_cache(maxsize=4)(Tokenised)


def locate_quote(paragraph: str, quote: str) -> tuple[int, int] | None:
    """The first `(start, end)` at which the paragraph says the quote, in code points, or None.

    White space, curly quotes, kinds of hyphen, ligatures, soft hyphens, words broken across lines,
    composed accents and full-width punctuation may differ. No word or number may.
    """
    return next(find_quote(paragraph, quote), None)


def find_quote(paragraph: str, quote: str) -> Iterator[tuple[int, int]]:
    """Each span at which the paragraph says the quote. One may come twice."""
    source = _tokenised_paragraph(paragraph)
    quoted = Tokenised(quote)
    shared_words = source.words() & quoted.words()
    for joinable in (shared_words, set[str]()):
        wanted = [token.text for token in quoted.tokens(joinable)]
        if not wanted:
            return
        tokens = source.tokens(joinable)
        for first in _occurrences([token.text for token in tokens], wanted):
            start = tokens[first].start
            end = tokens[first + len(wanted) - 1].end
            if source.can_cut(start) and source.can_cut(end):
                yield source.original_span(start, end)


def _occurrences(haystack: Sequence[str], needle: Sequence[str]) -> Iterator[int]:
    """Every index at which the needle starts. Knuth-Morris-Pratt is linear on repetitive text."""
    fallback = [0] * len(needle)

    def advance(matched: int, token: str) -> int:
        while matched and token != needle[matched]:
            matched = fallback[matched - 1]
        return matched + 1 if token == needle[matched] else 0

    for index in range(1, len(needle)):
        fallback[index] = advance(fallback[index - 1], needle[index])

    matched = 0
    for index, token in enumerate(haystack):
        matched = advance(matched, token)
        if matched == len(needle):
            yield index + 1 - matched
            matched = fallback[-1]
