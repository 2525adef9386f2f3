"""Bringing a ledger up to this program's schema."""

from pathlib import Path

import sqlalchemy as sa

from watchbill.base.errors import Refused
from watchbill.ledger import duty
from watchbill.ledger.copies import copy_database
from watchbill.ledger.database import Ledger, Tx

_MIGRATIONS = Path(__file__).parent / "migrations"


def revisions() -> list[str]:
    """Every revision, oldest first. The file names tell, which spares importing Alembic."""
    return sorted(file.name[:4] for file in (_MIGRATIONS / "versions").glob("[0-9]*.py"))


def stored_revision(tx: Tx) -> str | None:
    """The ledger's revision, or None when it is empty. One that we do not know is refused."""
    tables = sa.inspect(tx.connection).get_table_names()
    if not tables:
        return None
    if "alembic_version" not in tables or "duty" not in tables:
        raise Refused(
            "not-a-ledger",
            "The database holds tables that are not Watchbill's. It was left untouched.",
            "Give Watchbill an empty database, or one that it made.",
        )
    revision: str = tx.value(sa.text("SELECT version_num FROM alembic_version"))
    if revision not in revisions():
        raise Refused(
            "ledger-too-new",
            f"The ledger has schema {revision}, and this program knows only up to"
            f" {revisions()[-1]}. It was left untouched.",
            "Upgrade Watchbill, or restore a backup that this version made.",
        )
    return revision


def migrate(ledger: Ledger, target: str | None = None, *, if_empty: Refused | None = None) -> None:
    """Upgrade in one transaction. A SQLite ledger is first copied to a file beside it.

    An empty database becomes a new ledger, unless there is an error to raise `if_empty`.
    """
    target = target or revisions()[-1]
    with ledger.read() as tx:
        revision = stored_revision(tx)
    if revision == target:
        return
    if revision is None and if_empty:
        raise if_empty
    with ledger.write() as tx:
        revision = stored_revision(tx)
        if revision == target:
            return
        if revision is not None:
            duty.require_free(tx, "upgrade the ledger")
            if ledger.file:
                copy_database(ledger.file, ledger.file.with_name(f"ledger-schema-{revision}.db"))
        _upgrade(tx, target)


def _upgrade(tx: Tx, target: str) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": tx.connection})
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, target)
