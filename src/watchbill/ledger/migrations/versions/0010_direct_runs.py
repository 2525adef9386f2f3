"""Runs that belong to no automation: briefs, trials, packages' runs and goals' drafts."""

import sqlalchemy as sa
from alembic import op

from watchbill.ledger.migrations import allow

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    for table in ("tasks", "runs"):
        allow(table, "mode", "production preview direct")
    op.execute("ALTER TABLE goal_responses DROP COLUMN duty_token")
    op.add_column("goal_responses", sa.Column("run_id", sa.Text()))
    op.execute(
        "UPDATE reservations SET account = 'system:goals' WHERE account = 'automation:goals:drafts'"
    )
