"""Keeping a conversation within its model's context, by leaving out old results of calls.

Changing an old message empties the provider's cache from there on. So nothing is touched until the
context is nearly full, then half of it is freed at once, and what was left out stays out. Sizes are
estimates, and a model's context is often unknown: the provider's refusal has the last word.
"""

import re
from collections.abc import Callable

from watchbill.agents.journal import Journal
from watchbill.base.failures import Failure

DROPPED = "[This result was dropped to make room. Call the tool again if you still need it.]"

_NEARLY_FULL = 0.8
_SHORTEST_CUT_CHARACTERS = 1000
_SHORTEST_REPLY_TOKENS = 1024
_TOO_LONG = re.compile(
    r"context[ _](length|window|size|limit)|(prompt|input) is too long|input token count", re.I
)
_BLAMES_THE_REPLY = re.compile(r"max_(completion_|output_|new_)?tokens|in the (completion|output)")


def tokens_in(text: str) -> int:
    return len(text.encode(errors="replace")) // 4


class ContextWindow:
    def __init__(self, size: int | None, journal: Journal) -> None:
        self.replaced: dict[int, str] = {}
        """What the model now sees in place of a result, by its place among all results."""
        self.has_cut = False
        """Whether there is part of a result that the model never saw."""
        self.size = size
        self._refused_at: int | None = None
        self._journal = journal
        self._results: list[str] = []
        self._newest = 0
        """Where the results begin that the model has not seen yet."""
        self._counted = 0
        self._uncounted = 0
        """What the provider reports beyond that, such as tools, images and a host's own prompt."""
        self._longest_reply: int | None = None
        self._last_allowed = 0

    @property
    def tokens(self) -> int:
        return self._counted + self._uncounted

    def add(self, text: str) -> None:
        self._counted += tokens_in(text)

    def add_results(self, results: list[str], shown: Callable[[str], str] = str) -> None:
        self._newest = len(self._results)
        self._results += results
        self._counted += sum(map(tokens_in, results))
        for place, text in enumerate(results, self._newest):
            if (seen := shown(text)) != text:
                self._replace(place, seen)
        size = self._refused_at or self.size
        # Where old results are only a small part of it, dropping them would cost a cache each time.
        if size and self.tokens > size * _NEARLY_FULL and self._old() > self.tokens / 10:
            self._drop_old()

    def measured(self, input_tokens: int) -> None:
        self._uncounted = max(0, input_tokens - self._counted)

    def room_for_reply(self, wanted: int) -> int:
        room = max(self.size - self.tokens, _SHORTEST_REPLY_TOKENS) if self.size else wanted
        self._last_allowed = min(wanted, room, self._longest_reply or wanted)
        return self._last_allowed

    def shrink_after(self, failure: Failure) -> bool:
        """Whether this was a refusal for length, and the request is now shorter."""
        if failure.code not in ("prompt-too-long", "rejected-request", "unsupported-request"):
            return False
        blames_the_reply = _BLAMES_THE_REPLY.search(failure.message)
        if not (failure.code == "prompt-too-long" or _TOO_LONG.search(failure.message)):
            return False
        if self._old() > self.tokens / 10:
            self._refused_at = self.tokens
            return self._drop_old()
        if blames_the_reply and self._last_allowed > _SHORTEST_REPLY_TOKENS:
            self._longest_reply = max(self._last_allowed // 2, _SHORTEST_REPLY_TOKENS)
            said = (
                f"Replies are held to {self._longest_reply:,} tokens, to fit the model's context."
            )
            self._journal.note("reply-shortened", said)
            return True
        return self._drop_old() or self._cut_newest()

    def _old(self) -> int:
        return sum(max(0, tokens_in(t) - tokens_in(DROPPED)) for t in self._results[: self._newest])

    def _drop_old(self) -> bool:
        before, dropped = self.tokens, 0
        for place, text in enumerate(self._results[: self._newest]):
            if self.tokens <= before / 2:
                break
            if len(text) > len(DROPPED):
                self._replace(place, DROPPED)
                dropped += 1
        if dropped:
            said = (
                f"To fit the model's context, it no longer sees {dropped:,} more of the oldest tool"
                f" results, about {before - self.tokens:,} tokens."
            )
            self._journal.note("results-dropped", said)
        return dropped > 0

    def _cut_newest(self) -> bool:
        unseen = enumerate(self._results[self._newest :], self._newest)
        long = [(place, text) for place, text in unseen if len(text) > _SHORTEST_CUT_CHARACTERS]
        for place, text in long:
            end = len(text) // 4
            gap = "\n[The middle is left out to fit your context. Ask for less at a time.]\n"
            self._replace(place, text[:end] + gap + text[-end:])
        if long:
            self.has_cut = True
            said = "The newest tool results did not fit the model's context, and lost their middle."
            self._journal.note("results-cut", said)
        return bool(long)

    def _replace(self, place: int, text: str) -> None:
        self._counted += tokens_in(text) - tokens_in(self._results[place])
        self._results[place] = self.replaced[place] = text
