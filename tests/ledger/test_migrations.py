from contextlib import closing
from importlib import import_module
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import watchbill
from tests.conftest import LOCK_TIMEOUT
from watchbill.base.errors import Refused
from watchbill.ledger import Ledger, duty
from watchbill.ledger.migrate import migrate, revisions, stored_revision
from watchbill.ledger.schema import metadata
from watchbill.policy import audit


@pytest.fixture
def empty(empty_database, clock):
    with closing(Ledger(empty_database, lock_timeout=LOCK_TIMEOUT, clock=clock)) as ledger:
        yield ledger


def declared_tables():
    root = Path(watchbill.__file__).parent
    for file in root.rglob("*.py"):
        if "= sa.Table(" in file.read_text():
            import_module(".".join(file.relative_to(root.parent).with_suffix("").parts))
    return metadata


def test_the_migrations_add_up_to_the_schema(ledger):
    schema = declared_tables()
    with ledger.read() as tx:
        differences = compare_metadata(MigrationContext.configure(tx.connection), schema)
        inspector = sa.inspect(tx.connection)
        checks = {
            name: {check["name"] for check in inspector.get_check_constraints(name)}
            for name in schema.tables
        }

    assert differences == []
    assert checks == {
        name: {each.name for each in table.constraints if isinstance(each, sa.CheckConstraint)}
        for name, table in schema.tables.items()
    }


def test_an_upgrade_waits_for_duty_keeps_the_rows_and_backs_up_first(empty, clock):
    migrate(empty, revisions()[0])
    with empty.write() as tx:
        audit.record(tx, [audit.Event("owner", "halt", "everything", "done")])
        duty.take(tx, LOCK_TIMEOUT)
    with pytest.raises(Refused, match="while the daemon"):
        migrate(empty)
    clock.advance("5s")

    migrate(empty)

    with empty.read() as tx:
        assert (stored_revision(tx), len(audit.entries(tx, 9))) == (revisions()[-1], 1)
    if empty.file:
        copy = Ledger(empty.file.with_name("ledger-schema-0001.db"), lock_timeout=LOCK_TIMEOUT)
        with closing(copy), copy.read() as tx:
            assert stored_revision(tx) == revisions()[0]


def test_a_newer_ledger_is_refused_untouched(ledger, cli):
    with ledger.write() as tx:
        tx.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))

    assert cli.json("halt", code=1)["error"]["code"] == "ledger-too-new"

    with ledger.read() as tx:
        assert audit.entries(tx, 9) == []


def test_another_programs_database_is_refused(empty):
    with empty.write() as tx:
        tx.execute(sa.text("CREATE TABLE customers (id INTEGER)"))

    with pytest.raises(Refused, match="not Watchbill's"):
        migrate(empty)
