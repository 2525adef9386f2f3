"""The one database that every feature writes to. Each feature owns its own tables."""

from watchbill.ledger.batches import constant
from watchbill.ledger.database import Ledger, LedgerUnavailable, Tx
from watchbill.ledger.queries import Query

__all__ = ["Ledger", "LedgerUnavailable", "Query", "Tx", "constant"]
