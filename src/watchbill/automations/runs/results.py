"""Full results. They are in a table of their own, so pruning them leaves outcomes intact."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError

from watchbill.agents.turn import Entry
from watchbill.automations.receipts import NO_RESULT, Result
from watchbill.automations.tables import results
from watchbill.ledger import Tx
from watchbill.ledger.driver import Values
from watchbill.ledger.schema import storable

MAX_RESULT_BYTES = 1024 * 1024
PREVIEW_LENGTH = 200

_TRIMS = ((4000, 200), (400, 200), (40, 20))
"""Ever harder: the characters kept of each text, and the entries kept at each end."""


def store(tx: Tx, by_run: Mapping[str, Result]) -> set[str]:
    """Store results, and return the runs whose result could not be stored."""
    rows = [
        {"run_id": run_id, "preview": result.output[:PREVIEW_LENGTH], "body": body}
        for run_id, result in by_run.items()
        if (body := fit(result))
    ]
    if rows and not _try_insert(tx, rows):
        rows = [row for row in rows if _try_insert(tx, [row])]
    return by_run.keys() - {row["run_id"] for row in rows}


def load(tx: Tx, run_id: str) -> Result | None:
    body = tx.value(sa.select(results.c.body).where(results.c.run_id == run_id))
    return None if body is None else Result.model_validate(json.loads(body))


def prune(tx: Tx, before: datetime, limit: int) -> int:
    old = sa.select(results.c.run_id).where(results.c.stored_at < before).limit(limit)
    return tx.execute(results.delete().where(results.c.run_id.in_(old))).rowcount


def _try_insert(tx: Tx, rows: Sequence[Values]) -> bool:
    try:
        with tx.savepoint():
            tx.insert(results, rows, stored_at=tx.now)
    except DBAPIError as error:
        if error.connection_invalidated:
            raise  # No fault of the result's. The whole transaction is tried again.
        return False
    return True


def fit(result: Result, limit: int = MAX_RESULT_BYTES) -> str | None:
    """The result as JSON within the limit. The transcript gives way first, and the output never."""
    if result is NO_RESULT:
        return "{}"
    body = _encode(result)
    for length, entries in _TRIMS:
        if len(body.encode()) <= limit:
            break
        body = _encode(_trim(result, length, entries))
    return body if len(body.encode()) <= limit else None


def _encode(result: Result) -> str:
    return storable(json.dumps(result.model_dump(exclude_defaults=True), ensure_ascii=False))


def _trim(result: Result, length: int, entries: int) -> Result:
    def shorten(text: str) -> str:
        return text if len(text) <= length else f"{text[:length]} [trimmed]"

    transcript = [Entry(role=entry.role, text=shorten(entry.text)) for entry in result.transcript]
    if (left_out := len(transcript) - 2 * entries) > 0:
        transcript[entries:-entries] = [Entry(role="system", text=f"[{left_out} entries trimmed]")]
    calls = []
    for call in result.tool_calls:
        arguments = json.dumps(call.arguments, ensure_ascii=False)
        kept = call.arguments if len(arguments) <= length else shorten(arguments)
        calls.append(call.model_copy(update={"arguments": kept, "result": shorten(call.result)}))
    changes = {"transcript": tuple(transcript), "tool_calls": tuple(calls), "trimmed": True}
    return result.model_copy(update=changes)
