"""Full results. They are in a table of their own, so pruning them leaves outcomes intact."""

from collections.abc import Collection, Mapping
from datetime import datetime

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError

from watchbill.automations.receipts import NO_RESULT, Entry, Result
from watchbill.automations.runs import texts
from watchbill.automations.tables import results
from watchbill.ledger import Tx

MAX_RESULT_BYTES = 1024 * 1024
PREVIEW_LENGTH = 200

_TRIMMED_LENGTH = 4000
_MOST_BYTES = 6
"""That JSON takes for one character."""


def store(tx: Tx, by_run: Mapping[str, Result]) -> dict[str, Result]:
    """Store results, and return them as they were stored. Any that could not be is missing."""
    fitting = {run_id: kept for run_id, result in by_run.items() if (kept := fit(result))}
    if fitting and not _try_insert(tx, fitting):
        fitting = {id: kept for id, kept in fitting.items() if _try_insert(tx, {id: kept})}
    return fitting


def load(tx: Tx, run_id: str) -> Result | None:
    body = tx.value(sa.select(results.c.body).where(results.c.run_id == run_id))
    return None if body is None else Result.model_validate(texts.unpack(tx, [body])[0])


def amend(tx: Tx, run_id: str, **found: object) -> None:
    """Add what was found of a run's work after its end."""
    result = (load(tx, run_id) or NO_RESULT).but(**found)
    tx.execute(results.delete().where(results.c.run_id == run_id))
    store(tx, {run_id: result})


def prune(tx: Tx, before: datetime, limit: int, *, but: Collection[str]) -> int:
    is_old, is_spared = results.c.stored_at < before, results.c.run_id.in_(but)
    old = sa.select(results.c.run_id).where(is_old, ~is_spared).limit(limit)
    return tx.execute(results.delete().where(results.c.run_id.in_(old))).rowcount


def fit(result: Result, limit: int = MAX_RESULT_BYTES) -> Result | None:
    """The result within the limit. The transcript gives way first, then data, then the output."""
    if result is NO_RESULT or _is_a_short_text(result, limit) or _size(result) <= limit:
        return result
    transcript = tuple(
        Entry(role=entry.role, text=f"{entry.text[:_TRIMMED_LENGTH]} [trimmed]")
        for entry in result.transcript
    )
    trimmed = result.model_copy(update={"transcript": transcript, "trimmed": True})
    return trimmed if _size(trimmed) <= limit else _cut(trimmed, limit)


def _cut(result: Result, limit: int) -> Result | None:
    output, lost = result.output, "The middle of its output is"
    if result.data is not None and _size(result.but(output="")) > limit // 2:
        result, lost = result.but(data=None), "Its data, and the middle of a long output, are"
    caution = f"The result was over {limit:,} bytes. {lost} left out."
    result = result.but(cautions=(*result.cautions, caution))
    kept = min(len(output), limit) // 2
    while _size(result) > limit:
        if not (kept := kept * 3 // 4):
            return None
        gap = f"[{len(output) - 2 * kept:,} characters are left out here]"
        result = result.but(output=f"{output[:kept]}\n{gap}\n{output[-kept:]}")
    return result


def _try_insert(tx: Tx, by_run: Mapping[str, Result]) -> bool:
    try:
        with tx.savepoint():
            bodies = texts.pack(tx, [_fields(result) for result in by_run.values()])
            rows = [
                {"run_id": run_id, "preview": result.output[:PREVIEW_LENGTH], "body": body}
                for (run_id, result), body in zip(by_run.items(), bodies, strict=True)
            ]
            tx.insert(results, rows, stored_at=tx.now)
    except DBAPIError as error:
        if error.connection_invalidated:
            raise  # No fault of the result's. The whole transaction is tried again.
        return False
    return True


def _is_a_short_text(result: Result, limit: int) -> bool:
    """The usual case, which need not be written out to be measured."""
    return result.model_fields_set == {"output"} and _MOST_BYTES * (len(result.output) + 3) <= limit


def _fields(result: Result) -> dict[str, object]:
    return {} if result is NO_RESULT else result.model_dump(exclude_defaults=True)


def _size(result: Result) -> int:
    return len(texts.to_json(_fields(result)).encode())
