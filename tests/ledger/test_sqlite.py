import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa

from watchbill.automations.tables import definitions
from watchbill.ledger import sqlite

pytestmark = pytest.mark.sqlite


def test_the_versions_with_the_wal_reset_fault_are_known():
    faulty = [(3, 40, 1), (3, 44, 5), (3, 45, 0), (3, 50, 6), (3, 51, 2)]
    fixed = [(3, 44, 6), (3, 50, 7), (3, 51, 3), (3, 53, 0)]

    assert list(filter(sqlite.has_wal_reset_fault, faulty + fixed)) == faulty


def test_with_that_fault_no_commit_can_meet_a_checkpoint(ledger, monkeypatch):
    monkeypatch.setattr(sqlite, "has_wal_reset_fault", lambda: True)
    checkpoint, locked_out = sqlite.SqliteFile.checkpoint, []

    def watched(file):
        other = sqlite3.connect(ledger.file, timeout=0)
        with closing(other), pytest.raises(sqlite3.OperationalError, match="locked"):
            other.execute("BEGIN IMMEDIATE")
        locked_out.append(True)
        checkpoint(file)

    monkeypatch.setattr(sqlite.SqliteFile, "checkpoint", watched)
    for number in range(20):
        with ledger.write() as tx:
            tx.insert(definitions, [{"digest": str(number), "body": "x" * 1_000_000}])
            names = ("wal_autocheckpoint", "fullfsync", "synchronous")
            pragmas = [tx.value(sa.text(f"PRAGMA {name}")) for name in names]

    assert pragmas == [0, 1, 2]
    assert 3 <= len(locked_out) <= 5
    assert ledger.file.with_name("ledger.db-wal").stat().st_size < 2 * sqlite.LONGEST_LOG_BYTES
