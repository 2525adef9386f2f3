"""Held calls, dry runs, and which earlier run a run takes its input from."""

import sqlalchemy as sa
from alembic import op

from watchbill.ledger.migrations import allow

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.create_table(
        "held_calls",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("tool", sa.Text(), nullable=False),
        sa.Column("arguments", sa.Text(), nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("result", sa.Text(), nullable=True),
        sa.Column("changed_at", sa.BigInteger(), nullable=False),
        sa.CheckConstraint(
            "state IN ('held', 'left-out', 'unknown', 'made', 'failed')",
            name="ck_held_calls_state",
        ),
        sa.PrimaryKeyConstraint("run_id", "number", name="pk_held_calls"),
    )
    op.create_table(
        "origins",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("earlier_id", sa.Text(), nullable=False),
        sa.Column("continues", sa.Boolean(), nullable=False),
        sa.Column("said", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("run_id", name="pk_origins"),
    )
    for table in ("tasks", "runs"):
        allow(table, "mode", "production preview direct dry-run")
