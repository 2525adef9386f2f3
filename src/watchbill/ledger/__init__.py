"""The one database that every feature writes to. Each feature owns its own tables."""

from watchbill.ledger.database import Ledger, LedgerUnavailable, Tx

__all__ = ["Ledger", "LedgerUnavailable", "Tx"]
