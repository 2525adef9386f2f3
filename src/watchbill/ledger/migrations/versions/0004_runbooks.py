"""Runbooks, their revisions, evidence and reports, and what the guard keeps."""

import sqlalchemy as sa
from alembic import op

from watchbill.ledger.migrations import forbid_changes

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "runbooks",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("workspace", sa.Text(), nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.Column("lease_until", sa.BigInteger(), nullable=True),
        sa.Column("decision", sa.Text(), nullable=True),
        sa.Column("changed_at", sa.BigInteger(), nullable=False),
        sa.Column("way_out", sa.Text(), nullable=False),
        sa.Column("reminder", sa.Text(), nullable=False),
        sa.Column("spared_tools", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.CheckConstraint(
            "(state IN ('awaiting_instruction', 'blocked')) = (decision IS NOT NULL)",
            name="ck_runbooks_pause_is_a_decision",
        ),
        sa.CheckConstraint(
            "state != 'finishing' OR lease_until IS NOT NULL",
            name="ck_runbooks_finishing_is_leased",
        ),
        sa.CheckConstraint(
            "state IN ('defining', 'executing', 'awaiting_instruction', 'blocked', "
            "'finishing', 'completed', 'cancelled', 'failed')",
            name="ck_runbooks_state",
        ),
        sa.PrimaryKeyConstraint("id", name="pk_runbooks"),
        sa.UniqueConstraint("decision", name="uq_runbooks_decision"),
    )
    op.create_index(
        "one_open_runbook_per_workspace",
        "runbooks",
        ["workspace"],
        unique=True,
        sqlite_where=sa.text("state NOT IN ('completed', 'cancelled', 'failed')"),
        postgresql_where=sa.text("state NOT IN ('completed', 'cancelled', 'failed')"),
    )
    op.create_table(
        "runbook_conversations",
        sa.Column("runbook", sa.Text(), nullable=False),
        sa.Column("conversation", sa.Text(), nullable=False),
        sa.Column("folder", sa.Text(), nullable=False),
        sa.Column("reminded_of", sa.Integer(), nullable=True),
        sa.ForeignKeyConstraint(
            ["runbook"], ["runbooks.id"], name="fk_runbook_conversations_runbook"
        ),
        sa.PrimaryKeyConstraint("runbook", "conversation", name="pk_runbook_conversations"),
    )
    op.create_table(
        "runbook_evidence",
        sa.Column("runbook", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["runbook"], ["runbooks.id"], name="fk_runbook_evidence_runbook"),
        sa.PrimaryKeyConstraint("runbook", "number", name="pk_runbook_evidence"),
    )
    op.create_table(
        "runbook_jobs",
        sa.Column("runbook", sa.Text(), nullable=False),
        sa.Column("conversation", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("subagent", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["runbook"], ["runbooks.id"], name="fk_runbook_jobs_runbook"),
        sa.PrimaryKeyConstraint("runbook", "conversation", "id", name="pk_runbook_jobs"),
    )
    op.create_table(
        "runbook_lines",
        sa.Column("runbook", sa.Text(), nullable=False),
        sa.Column("conversation", sa.Text(), nullable=False),
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.Column("prompt_id", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["runbook"], ["runbooks.id"], name="fk_runbook_lines_runbook"),
        sa.PrimaryKeyConstraint("runbook", "conversation", name="pk_runbook_lines"),
    )
    op.create_table(
        "runbook_reports",
        sa.Column("runbook", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["runbook"], ["runbooks.id"], name="fk_runbook_reports_runbook"),
        sa.PrimaryKeyConstraint("runbook", "number", name="pk_runbook_reports"),
    )
    op.create_table(
        "runbook_revisions",
        sa.Column("runbook", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["runbook"], ["runbooks.id"], name="fk_runbook_revisions_runbook"),
        sa.PrimaryKeyConstraint("runbook", "number", name="pk_runbook_revisions"),
    )
    op.create_table(
        "runbook_validity",
        sa.Column("runbook", sa.Text(), nullable=False),
        sa.Column("revision", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("evidence", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("validity", sa.String(32), nullable=False),
        sa.CheckConstraint(
            "validity IN ('carry', 'invalidate', 'revalidate')", name="ck_runbook_validity_validity"
        ),
        sa.ForeignKeyConstraint(["runbook"], ["runbooks.id"], name="fk_runbook_validity_runbook"),
        sa.PrimaryKeyConstraint("runbook", "revision", "evidence", name="pk_runbook_validity"),
    )
    op.create_table(
        "runbook_drives",
        sa.Column("runbook", sa.Text(), nullable=False),
        sa.Column("is_on", sa.Boolean(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["runbook"], ["runbooks.id"], name="fk_runbook_drives_runbook"),
        sa.PrimaryKeyConstraint("runbook", name="pk_runbook_drives"),
    )
    forbid_changes("runbook_revisions")
    forbid_changes("runbook_evidence")
    forbid_changes("runbook_validity")
    forbid_changes("runbook_reports")
