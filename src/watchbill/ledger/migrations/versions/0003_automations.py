"""Automations, their runs, circuits and incidents."""

import sqlalchemy as sa
from alembic import op

from watchbill.ledger.migrations import forbid_changes, one_of

revision = "0003"
down_revision = "0002"

_STATUSES = "succeeded failed timed_out cancelled unknown"
_TRIGGERS = "schedule manual probe agent system event runbook"
_CANCEL_REASONS = (
    "deadline cancelled halted shutdown superseded lease-lost revoked runbook-paused runbook-ended"
)


def upgrade() -> None:
    op.create_table(
        "attempts",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("status", sa.String(32), nullable=False),
        sa.Column("started_at", sa.BigInteger(), nullable=True),
        sa.Column("ended_at", sa.BigInteger(), nullable=False),
        sa.Column("diagnostic", sa.Text(), nullable=False),
        sa.Column("usage", sa.Text(), nullable=False),
        one_of("attempts", "status", _STATUSES),
        sa.PrimaryKeyConstraint("run_id", "number", name="pk_attempts"),
    )
    op.create_table(
        "automations",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("workspace", sa.Text(), nullable=False),
        sa.Column("preset", sa.Text(), nullable=False),
        sa.Column("setup", sa.Text(), nullable=False),
        sa.Column("system_owner", sa.Text(), nullable=True),
        sa.Column("anchor", sa.BigInteger(), nullable=False),
        sa.Column("last_slot", sa.BigInteger(), nullable=True),
        sa.Column("next_slot", sa.BigInteger(), nullable=True),
        sa.Column("due_at", sa.BigInteger(), nullable=True),
        sa.Column("changed_at", sa.BigInteger(), nullable=False),
        sa.CheckConstraint(
            "due_at IS NULL OR state = 'active'", name="ck_automations_only_active_is_due"
        ),
        sa.CheckConstraint("state IN ('active', 'paused', 'deleted')", name="ck_automations_state"),
        sa.PrimaryKeyConstraint("id", name="pk_automations"),
    )
    op.create_index(
        "due_automations",
        "automations",
        ["due_at"],
        sqlite_where=sa.text("due_at IS NOT NULL"),
        postgresql_where=sa.text("due_at IS NOT NULL"),
    )
    op.create_index(
        "system_automations",
        "automations",
        ["system_owner", "id"],
        sqlite_where=sa.text("system_owner IS NOT NULL"),
        postgresql_where=sa.text("system_owner IS NOT NULL"),
    )
    op.create_index(
        "active_setups",
        "automations",
        ["setup", "id"],
        sqlite_where=sa.text("state = 'active'"),
        postgresql_where=sa.text("state = 'active'"),
    )
    op.create_index("ix_automations_workspace_preset", "automations", ["workspace", "preset"])
    op.create_table(
        "circuits",
        sa.Column("automation_id", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("code", sa.Text(), nullable=False),
        sa.Column("remedy", sa.Text(), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=True),
        sa.Column("opened_at", sa.BigInteger(), nullable=False),
        sa.Column("probe_id", sa.Text(), nullable=True),
        sa.Column("probe_ends_at", sa.BigInteger(), nullable=True),
        sa.CheckConstraint(
            "(state IN ('half-open', 'probing')) = (probe_id IS NOT NULL)",
            name="ck_circuits_a_probe_has_a_task",
        ),
        sa.CheckConstraint(
            "state IN ('open', 'half-open', 'probing', 'closed')", name="ck_circuits_state"
        ),
        sa.PrimaryKeyConstraint("automation_id", "digest", name="pk_circuits"),
    )
    op.create_index("ix_circuits_state", "circuits", ["state"])
    op.create_table(
        "definitions",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("digest", name="pk_definitions"),
    )
    op.create_table(
        "incidents",
        sa.Column("automation_id", sa.Text(), nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("route", sa.Text(), nullable=False),
        sa.Column("code", sa.Text(), nullable=False),
        sa.Column("remedy", sa.Text(), nullable=False),
        sa.Column("codes_told", sa.Text(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("missed_slots", sa.BigInteger(), nullable=False),
        sa.Column("since", sa.BigInteger(), nullable=False),
        sa.Column("remind_at", sa.BigInteger(), nullable=False),
        sa.CheckConstraint(
            "state IN ('open', 'recovering', 'resolved')", name="ck_incidents_state"
        ),
        sa.PrimaryKeyConstraint("automation_id", name="pk_incidents"),
    )
    op.create_index("ix_incidents_state_remind_at", "incidents", ["state", "remind_at"])
    op.create_table(
        "occurrences",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("automation_id", sa.Text(), nullable=False),
        sa.Column("trigger", sa.String(32), nullable=False),
        sa.Column("scheduled_at", sa.BigInteger(), nullable=False),
        sa.Column("noticed_at", sa.BigInteger(), nullable=False),
        sa.Column("skip_reason", sa.Text(), nullable=True),
        sa.Column("slots", sa.BigInteger(), nullable=False),
        sa.Column("last_slot", sa.BigInteger(), nullable=False),
        one_of("occurrences", "trigger", _TRIGGERS),
        sa.PrimaryKeyConstraint("id", name="pk_occurrences"),
    )
    op.create_index(
        "skipped_occurrences",
        "occurrences",
        ["automation_id", "scheduled_at"],
        sqlite_where=sa.text("skip_reason IS NOT NULL"),
        postgresql_where=sa.text("skip_reason IS NOT NULL"),
    )
    op.create_table(
        "probe_operations",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("request_digest", sa.Text(), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("circuit_version", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_probe_operations"),
    )
    op.create_table(
        "results",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("stored_at", sa.BigInteger(), nullable=False),
        sa.Column("preview", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("run_id", name="pk_results"),
    )
    op.create_index("ix_results_stored_at", "results", ["stored_at"])
    op.create_table(
        "runs",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("automation_id", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("workspace", sa.Text(), nullable=False),
        sa.Column("preset", sa.Text(), nullable=False),
        sa.Column("trigger", sa.String(32), nullable=False),
        sa.Column("mode", sa.String(32), nullable=False),
        sa.Column("status", sa.String(32), nullable=False),
        sa.Column("scheduled_at", sa.BigInteger(), nullable=False),
        sa.Column("started_at", sa.BigInteger(), nullable=True),
        sa.Column("ended_at", sa.BigInteger(), nullable=False),
        sa.Column("late", sa.Boolean(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("diagnostic", sa.Text(), nullable=False),
        sa.Column("usage", sa.Text(), nullable=False),
        sa.Column("context_digest", sa.Text(), nullable=True),
        one_of("runs", "mode", "production preview"),
        one_of("runs", "status", _STATUSES),
        one_of("runs", "trigger", _TRIGGERS),
        sa.PrimaryKeyConstraint("seq", name="pk_runs"),
        sa.UniqueConstraint("id", name="uq_runs_id"),
    )
    op.create_index("ix_runs_automation_id_seq", "runs", ["automation_id", "seq"])
    op.create_index("ix_runs_workspace_preset_seq", "runs", ["workspace", "preset", "seq"])
    op.create_table(
        "tasks",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("automation_id", sa.Text(), nullable=False),
        sa.Column("trigger", sa.String(32), nullable=False),
        sa.Column("mode", sa.String(32), nullable=False),
        sa.Column("scheduled_at", sa.BigInteger(), nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("keeps_place", sa.Boolean(), nullable=False),
        sa.Column("attendant", sa.Text(), nullable=True),
        sa.Column("digest", sa.Text(), nullable=True),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("token", sa.Integer(), nullable=False),
        sa.Column("not_before", sa.BigInteger(), nullable=False),
        sa.Column("lease_ends_at", sa.BigInteger(), nullable=True),
        sa.Column("started_at", sa.BigInteger(), nullable=True),
        sa.Column("reservation", sa.Text(), nullable=True),
        sa.Column("cancel_reason", sa.String(32), nullable=True),
        one_of("tasks", "cancel_reason", _CANCEL_REASONS),
        one_of("tasks", "mode", "production preview"),
        sa.CheckConstraint(
            "state = 'queued' OR (digest IS NOT NULL AND lease_ends_at IS NOT NULL)",
            name="ck_tasks_a_claim_is_frozen_and_leased",
        ),
        one_of("tasks", "state", "queued claimed running"),
        one_of("tasks", "trigger", _TRIGGERS),
        sa.PrimaryKeyConstraint("seq", name="pk_tasks"),
        sa.UniqueConstraint("id", name="uq_tasks_id"),
    )
    op.create_index("ix_tasks_automation_id_seq", "tasks", ["automation_id", "seq"])
    op.create_index(
        "leased_tasks",
        "tasks",
        ["lease_ends_at"],
        sqlite_where=sa.text("lease_ends_at IS NOT NULL"),
        postgresql_where=sa.text("lease_ends_at IS NOT NULL"),
    )
    op.create_index(
        "one_active_task_per_automation",
        "tasks",
        ["automation_id"],
        unique=True,
        sqlite_where=sa.text("state <> 'queued' AND mode = 'production'"),
        postgresql_where=sa.text("state <> 'queued' AND mode = 'production'"),
    )
    forbid_changes("runs")
    forbid_changes("attempts")
