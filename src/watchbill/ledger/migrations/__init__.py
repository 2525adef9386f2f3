"""Alembic migrations. A file in `versions/` starts with its four-digit revision."""

import sqlalchemy as sa
from alembic import op


def one_of(table: str, column: str, words: str) -> sa.CheckConstraint:
    """A CHECK for a busy table. For an IN list, SQLite would build an index with every row."""
    options = " OR ".join(f"{column} = '{word}'" for word in words.split())
    return sa.CheckConstraint(options, name=f"ck_{table}_{column}")


def allow(table: str, column: str, words: str) -> None:
    """Replace a `one_of`. SQLite must copy the table for that, and drops its triggers."""
    check = one_of(table, column, words)
    listing = sa.text("SELECT sql FROM sqlite_master WHERE type = 'trigger' AND tbl_name = :table")
    bind = op.get_bind()
    is_sqlite = bind.dialect.name == "sqlite"
    triggers = bind.scalars(listing, {"table": table}).all() if is_sqlite else []
    with op.batch_alter_table(table) as batch:
        batch.drop_constraint(str(check.name), type_="check")
        batch.create_check_constraint(str(check.name), check.sqltext)
    for trigger in triggers:
        op.execute(trigger)


def forbid_changes(table: str) -> None:
    """Make a table append-only, in the database itself."""
    message = f"'{table} is append-only'"
    if op.get_bind().dialect.name == "sqlite":
        for change in ("update", "delete"):
            op.execute(
                f"CREATE TRIGGER {table}_no_{change} BEFORE {change} ON {table}"
                f" BEGIN SELECT RAISE(ABORT, {message}); END"
            )
        return
    op.execute(
        f"CREATE FUNCTION {table}_refuse() RETURNS trigger LANGUAGE plpgsql"
        f" AS $$ BEGIN RAISE integrity_constraint_violation USING MESSAGE = {message}; END $$"
    )
    op.execute(
        f"CREATE TRIGGER {table}_no_change BEFORE UPDATE OR DELETE ON {table}"
        f" FOR EACH ROW EXECUTE FUNCTION {table}_refuse()"
    )
