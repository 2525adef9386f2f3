"""Doing a thing once. The same operation again gets the first one's receipt, and does nothing."""

from collections.abc import Callable, Iterable
from datetime import datetime

from pydantic import JsonValue

from watchbill.base.digests import canonical
from watchbill.base.errors import Refused
from watchbill.base.records import Record
from watchbill.learning.tables import operations
from watchbill.ledger import Tx


class Done(Record):
    operation_id: str
    code: str
    at: datetime
    replayed: bool = False


def once(tx: Tx, operation_id: str, intent: JsonValue, act: Callable[[], str]) -> Done:
    """Store the intent together with the code that `act` returns. An intent holds no content."""
    spelt = canonical(intent).decode()
    if earlier := tx.row(operations.select().filter_by(id=operation_id)):
        if earlier.intent != spelt:
            message = f"The operation {operation_id!r} has done something else."
            raise Refused("operation-conflict", message, "Use a new operation id.")
        return Done(operation_id=operation_id, code=earlier.code, at=earlier.at, replayed=True)
    code = act()
    tx.insert(operations, [{"id": operation_id, "intent": spelt, "code": code, "at": tx.now}])
    return Done(operation_id=operation_id, code=code, at=tx.now)


def receipts(tx: Tx, operation_ids: Iterable[str]) -> dict[str, Done]:
    rows = tx.rows_for(operations.select(), operations.c.id, operation_ids)
    return {row.id: Done(operation_id=row.id, code=row.code, at=row.at) for row in rows}
