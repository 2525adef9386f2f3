"""The work that runs leave, and what was decided about it."""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    op.create_table(
        "run_work",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("job", sa.Text(), nullable=False),
        sa.Column("workspace", sa.Text(), nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("proposal_id", sa.Text(), nullable=True),
        sa.Column("work", sa.Text(), nullable=False),
        sa.Column("progress", sa.Text(), nullable=False),
        sa.Column("changed_at", sa.BigInteger(), nullable=False),
        sa.Column("due_at", sa.BigInteger(), nullable=True),
        sa.CheckConstraint(
            "state IN ('interrupted', 'waiting', 'landed', 'rejected', 'undone', 'dropped')",
            name="ck_run_work_state",
        ),
        sa.PrimaryKeyConstraint("seq", name="pk_run_work"),
        sa.UniqueConstraint("run_id", name="uq_run_work_run_id"),
    )
    op.create_index("ix_run_work_job_state", "run_work", ["job", "state"])
    op.create_index("ix_run_work_state", "run_work", ["state"])
    op.create_index("ix_run_work_due_at", "run_work", ["due_at"])
