"""Numbers and lists as a message says them."""

from collections.abc import Sequence


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or f'{noun}s'}"


def some(items: Sequence[str], limit: int = 10, between: str = ", ") -> str:
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return between.join(items[:limit]) + more


def dollars(cost: float) -> str:
    return "under $0.0001" if 0 < cost < 0.0001 else f"${cost:.4f}"
