"""A plain name for the process that runs a task in the foreground."""

from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.execute("ALTER TABLE tasks RENAME COLUMN attendant TO requester")
