"""Finding something by the start of its id, as people type it."""

from collections.abc import Iterable

from watchbill.base.errors import BadInput

MOST_SHOWN = 6


def starts(typed: str, id_: str) -> bool:
    """Letter case and spaces around it do not count, and nothing typed starts no id."""
    start = typed.strip().lower()
    return bool(start) and id_.lower().startswith(start)


def by_prefix(
    typed: str, known: Iterable[str], noun: str, remedy: str, *, code: str = "not-found"
) -> str:
    """The id that equals `typed`, or else the only one that starts with it."""
    typed = typed.strip()
    matches = sorted({id_ for id_ in known if starts(typed, id_)})
    if typed in matches:
        return typed
    if not matches:
        raise BadInput(code, f"There is no {noun} {typed[:100]!r}.", remedy)
    if len(matches) > 1:
        message = f"{typed!r} starts more than one {noun}: {', '.join(matches[:MOST_SHOWN])}."
        raise BadInput("ambiguous-id", message, "Type more of the id.")
    return matches[0]
