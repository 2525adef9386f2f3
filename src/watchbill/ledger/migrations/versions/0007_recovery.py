"""Recovery's runs, intents, probes and attestation."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "recovery_runs",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("job_id", sa.Text(), nullable=False),
        sa.Column("preview", sa.Boolean(), nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("code", sa.Text(), nullable=True),
        sa.Column("catalog_version", sa.Integer(), nullable=False),
        sa.Column("catalog_digest", sa.Text(), nullable=False),
        sa.Column("owner_version", sa.Integer(), nullable=False),
        sa.Column("authority", sa.Text(), nullable=False),
        sa.Column("nonce", sa.Text(), nullable=False),
        sa.Column("plan_digest", sa.Text(), nullable=False),
        sa.Column("started_at", sa.BigInteger(), nullable=False),
        sa.Column("deadline", sa.BigInteger(), nullable=False),
        sa.Column("ended_at", sa.BigInteger(), nullable=True),
        sa.CheckConstraint(
            "state IN ('running', 'succeeded', 'failed', 'unknown')", name="ck_recovery_runs_state"
        ),
        sa.PrimaryKeyConstraint("seq", name="pk_recovery_runs"),
        sa.UniqueConstraint("run_id", name="uq_recovery_runs_run_id"),
    )
    op.create_index(
        "ix_recovery_runs_job_id_preview_seq", "recovery_runs", ["job_id", "preview", "seq"]
    )
    op.create_index("ix_recovery_runs_state", "recovery_runs", ["state"])
    op.create_table(
        "recovery_steps",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("step", sa.String(32), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("action_digest", sa.Text(), nullable=False),
        sa.Column("before_digest", sa.Text(), nullable=True),
        sa.Column("deadline", sa.BigInteger(), nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("code", sa.Text(), nullable=True),
        sa.Column("after_digest", sa.Text(), nullable=True),
        sa.CheckConstraint(
            "(state = 'intended') = (code IS NULL)", name="ck_recovery_steps_a_receipt_has_a_code"
        ),
        sa.CheckConstraint(
            "step IN ('authority-admission', 'ledger-reconcile', 'retention-maintenance', "
            "'t1-effects', 'regression-rollback', 'incident-review', 'verification')",
            name="ck_recovery_steps_step",
        ),
        sa.CheckConstraint(
            "state IN ('intended', 'done', 'noop', 'planned', 'failed', 'unknown')",
            name="ck_recovery_steps_state",
        ),
        sa.PrimaryKeyConstraint("run_id", "step", name="pk_recovery_steps"),
    )
    op.create_index("ix_recovery_steps_state", "recovery_steps", ["state"])
    op.create_table(
        "recovery_probes",
        sa.Column("automation_id", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("opened_at", sa.BigInteger(), nullable=False),
        sa.Column("probes", sa.Integer(), nullable=False),
        sa.Column("probed_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("automation_id", "digest", name="pk_recovery_probes"),
    )
    op.create_table(
        "recovery_bootstrap",
        sa.Column("generation", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("duty_token", sa.BigInteger(), nullable=False),
        sa.Column("attestation", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("generation", name="pk_recovery_bootstrap"),
    )
