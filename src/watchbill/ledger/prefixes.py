"""Finding a row by the start of its id, as people type it."""

from collections.abc import Sequence

import sqlalchemy as sa

from watchbill.base.errors import BadInput
from watchbill.ledger.database import Tx
from watchbill.ledger.schema import storable


def expand(tx: Tx, column: sa.Column[str], typed: str, noun: str, remedy: str) -> str:
    """The one value of `column` that equals `typed` or starts with it."""
    prefix = storable(typed.strip())
    # The range lets an index do the search, and `startswith` makes it exact in any collation.
    query = sa.select(column).where(column >= prefix).order_by(column).limit(6)
    nearby: Sequence[str] = tx.execute(query).scalars().all()
    matches = [value for value in nearby if prefix and value.startswith(prefix)]
    if prefix in matches:
        return prefix
    if not matches:
        raise BadInput("not-found", f"There is no {noun} {prefix!r}.", remedy)
    if len(matches) > 1:
        message = f"{prefix!r} starts more than one {noun}: {', '.join(matches)}."
        raise BadInput("ambiguous-id", message, "Type more of the id.")
    return matches[0]
