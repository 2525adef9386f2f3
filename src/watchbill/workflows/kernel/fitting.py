"""Ways to make an agent's inputs fit a model whose context is of unknown size.

Each gives the inputs of the calls to make in place of one. It is asked once before any call, and
`again` for each call that the model could not take. Giving the inputs back then means giving up.
"""

import json
from collections.abc import Iterator
from itertools import groupby
from math import ceil
from operator import itemgetter

from .contracts import Json
from .runtime import Inputs
from .sentences import whole_sentence

PART_SIZE = 24_000
"""In characters. With its answer, a part fits a context of 32,000 tokens in any common script."""
_PIECE_SIZE = 1000


def read_in_parts(inputs: Inputs, again: bool) -> list[Inputs]:
    """Parts of about equal size, which together have all of `paragraphs`."""
    if not again and _size(inputs["paragraphs"]) <= PART_SIZE:
        return [inputs]
    pieces = [piece for paragraph in inputs["paragraphs"] for piece in _pieces(paragraph)]
    total = sum(map(_size, pieces))
    parts: list[list[Json]] = [[] for _ in range(2 if again else ceil(total / PART_SIZE))]
    before = 0
    for piece in pieces:
        parts[(before + _size(piece) // 2) * len(parts) // total].append(piece)
        before += _size(piece)
    return [{**inputs, "paragraphs": part} for part in parts if part]


def thin_evidence(inputs: Inputs, again: bool) -> list[Inputs]:
    """Every other piece of each material's `evidence`, so that no material is left out."""
    groups = groupby(inputs["evidence"], itemgetter("material_id"))
    kept = [each for _, group in groups for each in list(group)[:: 2 if again else 1]]
    return [{**inputs, "evidence": kept}]


def _pieces(paragraph: Json) -> Iterator[Json]:
    """A long paragraph, cut between sentences. Each piece keeps the paragraph's id."""
    text, start = paragraph["text"], 0
    while len(text) - start > 2 * _PIECE_SIZE:
        _, end = whole_sentence(text, start + _PIECE_SIZE, start + _PIECE_SIZE + 1)
        end = max(end, start + _PIECE_SIZE)
        yield {**paragraph, "text": text[start:end]}
        start = end
    if text[start:]:
        yield {**paragraph, "text": text[start:]}


def _size(value: Json) -> int:
    return len(json.dumps(value, ensure_ascii=False))
