"""Pure functions from JSON to JSON that any program may apply between calls."""

from collections.abc import Mapping, Sequence

from .contracts import Json


def make_object(*, fields: Mapping[str, Json]) -> Json:
    return dict(fields)


def select_fields(*, rows: Sequence[Json], fields: Sequence[str]) -> list[Json]:
    return [{field: row[field] for field in fields} for row in rows]


def stable_sort(
    *, rows: Sequence[Json], by: str, order: Sequence[Json] | None = None, descending: bool = False
) -> list[Json]:
    """With `order`, a value that is not in it counts as coming after all that are."""

    def key(row: Json) -> Json:
        if order is None:
            return row[by]
        places = (place for place, each in enumerate(order) if _same(each, row[by]))
        return next(places, len(order))

    return sorted(rows, key=key, reverse=descending)


def filter_rows(*, rows: Sequence[Json], field: str, equals: Json) -> list[Json]:
    return [row for row in rows if _same(row[field], equals)]


def equals(*, left: Json, right: Json) -> bool:
    return _same(left, right)


def is_empty(*, value: str | Sequence[Json]) -> bool:
    return not (value.strip() if isinstance(value, str) else value)


def is_present(*, value: Json) -> bool:
    return value is not None


def or_default(*, value: Json, default: Json) -> Json:
    return default if value is None else value


def gather_answers(*, answers: Sequence[Json]) -> Json:
    rows, failed = [], []
    for position, answer in enumerate(answers, start=1):
        if reason := why_failed(answer):
            failed.append({"position": position, "item": answer["item"], "reason": reason})
        else:
            rows.append({**answer["value"], "item": answer["item"]})
    return {"rows": rows, "failed": failed}


def why_failed(answer: Json) -> str | None:
    """Why one row of a map has no value."""
    if answer["value"] is not None:
        return None
    return str(answer["error"] or "There is no answer.")


def _same(left: Json, right: Json) -> bool:
    """As JSON has it, and not as Python does, where true equals 1."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(_same(left[key], right[key]) for key in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(_same, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)
