"""The sources of events and what they have seen, events' names, and backfilled runs."""

import sqlalchemy as sa
from alembic import op

from watchbill.ledger.migrations import allow, one_of

revision = "0016"
down_revision = "0015"

_KINDS = "webhook poll files after"


def upgrade() -> None:
    for table in ("occurrences", "tasks", "runs"):
        allow(table, "trigger", "schedule manual probe agent system event runbook backfill")
    op.execute("ALTER TABLE run_events ADD COLUMN name TEXT NOT NULL DEFAULT 'trigger'")
    op.execute("ALTER TABLE run_events ADD COLUMN waits_for TEXT")
    op.create_table(
        "event_sources",
        sa.Column("automation_id", sa.Text(), nullable=False),
        sa.Column("kind", sa.String(32), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("noted_at", sa.BigInteger(), nullable=True),
        sa.Column("checked_at", sa.BigInteger(), nullable=True),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("problem", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("automation_id", "kind", "subject", name="pk_event_sources"),
        one_of("event_sources", "kind", _KINDS),
    )
    op.create_index("ix_event_sources_kind_subject", "event_sources", ["kind", "subject"])
    op.create_table(
        "seen_items",
        sa.Column("automation_id", sa.Text(), nullable=False),
        sa.Column("kind", sa.String(32), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("mark", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("automation_id", "kind", "key", name="pk_seen_items"),
        one_of("seen_items", "kind", _KINDS),
    )
