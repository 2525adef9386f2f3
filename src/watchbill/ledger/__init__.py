"""The one database that every feature writes to. Each feature owns its own tables."""

from watchbill.ledger.batches import constant
from watchbill.ledger.database import Ledger, Tx
from watchbill.ledger.errors import LedgerLost, LedgerUnavailable
from watchbill.ledger.queries import Query

__all__ = ["Ledger", "LedgerLost", "LedgerUnavailable", "Query", "Tx", "constant"]
