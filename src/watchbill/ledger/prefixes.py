"""Finding a row by the start of its id, as people type it."""

import sqlalchemy as sa

from watchbill.base.prefixes import MOST_SHOWN, by_prefix
from watchbill.ledger.database import Tx
from watchbill.ledger.schema import storable


def expand(tx: Tx, column: sa.Column[str], typed: str, noun: str, remedy: str) -> str:
    """The one value of `column` that equals `typed` or starts with it."""
    prefix = storable(typed.strip())
    # The range lets an index do the search: the ids that start so are the first in it.
    query = sa.select(column).where(column >= prefix).order_by(column).limit(MOST_SHOWN)
    same_case = (value for value in tx.execute(query).scalars() if value.startswith(prefix))
    return by_prefix(prefix, same_case, noun, remedy)
