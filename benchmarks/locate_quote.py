"""Time `locate_quote` on one paragraph of doubling size: `python benchmarks/locate_quote.py`.

The time is linear if the cost of a character stays level along each row.
"""

import random
import time
from collections.abc import Callable

from watchbill.workflows import locate_quote

SIZES = (25_000, 50_000, 100_000, 200_000)
REPEATS = 3
WORDS = ("eﬀective", "evalu-\nation", "it’s", "non‑toxic", "1,200", "the", "of", "café", "cost.")


def prose(size: int) -> tuple[str, str]:
    ending = " the quote comes last"
    return " ".join(random.Random(0).choices(WORDS, k=size))[: size - len(ending)] + ending, ending


def chinese(size: int) -> tuple[str, str]:
    return "资料的成本很低，" * (size // 8 - 1) + "风险也不高。", "风险也不高"


def near_misses(size: int) -> tuple[str, str]:
    """A quote of half the paragraph's length, which almost matches at every word."""
    return "a " * (size // 2), "a " * (size // 4) + "b"


def inside_a_word(size: int) -> tuple[str, str]:
    """A quote that matches at every hyphen, and each time cuts the word."""
    return "a-" * (size // 2) + "a", "a-" * (size // 4) + "a"


def seconds(case: Callable[[int], tuple[str, str]], size: int) -> float:
    paragraph, quote = case(size)
    times = []
    for repeat in range(REPEATS):
        unseen = paragraph + " " * repeat  # Recent paragraphs are cached.
        start = time.process_time()
        locate_quote(unseen, quote)
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    print("CPU microseconds a character".ljust(30) + "".join(f"{size:>10,}" for size in SIZES))
    for case in (prose, chinese, near_misses, inside_a_word):
        costs = [1e6 * seconds(case, size) / size for size in SIZES]
        print(case.__name__.ljust(30) + "".join(f"{cost:>10.1f}" for cost in costs))


if __name__ == "__main__":
    main()
