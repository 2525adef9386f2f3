"""How large the ledger is, and how fast it has grown."""

from datetime import timedelta

import sqlalchemy as sa

from watchbill.base.records import Record
from watchbill.ledger import Tx
from watchbill.policy import audit

_DAY = timedelta(days=1)
_ON_SQLITE = "SELECT page_count * page_size FROM pragma_page_count(), pragma_page_size()"
_ON_POSTGRESQL = (
    "SELECT coalesce(sum(pg_total_relation_size(c.oid)), 0) FROM pg_class c"
    " JOIN pg_namespace n ON n.oid = c.relnamespace"
    " WHERE n.nspname = current_schema() AND c.relkind = 'r'"
)


class LedgerSize(Record):
    size_bytes: int
    bytes_a_day: int | None
    """The average since its first use. None until that is a day ago."""


def measure(tx: Tx) -> LedgerSize:
    query = _ON_SQLITE if tx.connection.dialect.name == "sqlite" else _ON_POSTGRESQL
    size = int(tx.execute(sa.text(query)).scalar_one())
    days = (tx.now - (audit.began_at(tx) or tx.now)) / _DAY
    return LedgerSize(size_bytes=size, bytes_a_day=round(size / days) if days >= 1 else None)
