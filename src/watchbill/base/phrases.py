"""Numbers, lists and codes as a message says them."""

from collections.abc import Sequence

_PLAINER = {
    "circuit-open": "stopped after a failure",
    "coalesced": "replaced by a newer run",
    "context-empty": "nothing to do",
    "context-unchanged": "nothing new",
    "cost-cap": "cost limit reached",
    "deadline": "out of time",
    "lease-expired": "its process died or froze",
    "lease-lost": "taken over by another process",
    "misfire": "no daemon was awake",
    "overlap": "an earlier run was still going",
    "retry_wait": "waiting to be tried again",
    "routine-unavailable-at-claim": "routine missing when it was to start",
    "routine-unavailable-at-materialise": "routine missing when it came due",
    "suppress-exact": "nothing to report",
    "token-cap": "token limit reached",
    "tool-cap": "too many tool calls",
    "verify-failed": "check failed",
}


def words(code: str) -> str:
    """The code of a failure, a reason or a state. Records keep the code, and sentences get this."""
    return _PLAINER.get(code) or str(code).replace("_", " ").replace("-", " ")


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or f'{noun}s'}"


def some(items: Sequence[str], limit: int = 10, between: str = ", ") -> str:
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return between.join(items[:limit]) + more


def dollars(cost: float) -> str:
    return "under $0.0001" if 0 < cost < 0.0001 else f"${cost:.4f}"
