"""Verdicts, guidance, preferences, promotions and goals."""

import sqlalchemy as sa
from alembic import op

from watchbill.ledger.migrations import forbid_changes

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "verdicts",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("saw_revision", sa.Integer(), nullable=False),
        sa.Column("verdict", sa.String(32), nullable=False),
        sa.Column("comment", sa.Text(), nullable=False),
        sa.Column("owner_version", sa.Integer(), nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.CheckConstraint(
            "verdict IN ('achieved', 'partial', 'not-achieved', 'withdraw')",
            name="ck_verdicts_verdict",
        ),
        sa.PrimaryKeyConstraint("run_id", "revision", name="pk_verdicts"),
    )
    op.create_table(
        "judgements",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("objective", sa.String(32), nullable=False),
        sa.Column("conflict", sa.Boolean(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("workspace", sa.Text(), nullable=False),
        sa.Column("preset", sa.Text(), nullable=False),
        sa.CheckConstraint(
            "objective IN ('achieved', 'partial', 'not-achieved', 'unknown')",
            name="ck_judgements_objective",
        ),
        sa.PrimaryKeyConstraint("run_id", name="pk_judgements"),
    )
    op.create_table(
        "verdict_queue",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("queued_at", sa.BigInteger(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.BigInteger(), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("run_id", name="pk_verdict_queue"),
    )
    op.create_index("ix_verdict_queue_due_at", "verdict_queue", ["due_at"])
    op.create_table(
        "episodes",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("run_seq", sa.BigInteger(), nullable=False),
        sa.Column("automation_id", sa.Text(), nullable=False),
        sa.Column("workspace", sa.Text(), nullable=False),
        sa.Column("preset", sa.Text(), nullable=False),
        sa.Column("prompted", sa.Boolean(), nullable=False),
        sa.Column("manual_work", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("run_id", name="pk_episodes"),
    )
    op.create_index("ix_episodes_automation_id_run_seq", "episodes", ["automation_id", "run_seq"])
    op.create_index("ix_episodes_manual_work", "episodes", ["manual_work"])
    op.create_table(
        "operations",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("intent", sa.Text(), nullable=False),
        sa.Column("code", sa.Text(), nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_operations"),
    )
    op.create_table(
        "guidance_rules",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("automation_id", sa.Text(), nullable=False),
        sa.Column("workspace", sa.Text(), nullable=False),
        sa.Column("preset", sa.Text(), nullable=False),
        sa.Column("advice", sa.Text(), nullable=False),
        sa.Column("baseline_judged", sa.Integer(), nullable=False),
        sa.Column("baseline_missed", sa.Integer(), nullable=False),
        sa.Column("approved_at", sa.BigInteger(), nullable=False),
        sa.Column("retired_at", sa.BigInteger(), nullable=True),
        sa.Column("retired_by", sa.Text(), nullable=True),
        sa.CheckConstraint("state IN ('active', 'retired')", name="ck_guidance_rules_state"),
        sa.PrimaryKeyConstraint("id", name="pk_guidance_rules"),
    )
    op.create_index(
        "one_active_rule",
        "guidance_rules",
        ["automation_id", "workspace", "preset"],
        unique=True,
        sqlite_where=sa.text("state = 'active'"),
        postgresql_where=sa.text("state = 'active'"),
    )
    op.create_table(
        "exposures",
        sa.Column("rule_id", sa.Text(), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("rule_id", "run_id", name="pk_exposures"),
    )
    op.create_table(
        "preference_scopes",
        sa.Column("workspace", sa.Text(), nullable=False),
        sa.Column("preset", sa.Text(), nullable=False),
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.Column("paused", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("workspace", "preset", name="pk_preference_scopes"),
    )
    op.create_table(
        "preferences",
        sa.Column("workspace", sa.Text(), nullable=False),
        sa.Column("preset", sa.Text(), nullable=False),
        sa.Column("owner_version", sa.Integer(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("changed_at", sa.BigInteger(), nullable=False),
        sa.CheckConstraint(
            "state IN ('observed', 'active', 'rolled-back')", name="ck_preferences_state"
        ),
        sa.PrimaryKeyConstraint(
            "workspace", "preset", "owner_version", "key", "value", name="pk_preferences"
        ),
    )
    op.create_index(
        "one_active_value",
        "preferences",
        ["workspace", "preset", "owner_version", "key"],
        unique=True,
        sqlite_where=sa.text("state = 'active'"),
        postgresql_where=sa.text("state = 'active'"),
    )
    op.create_table(
        "preference_signals",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("workspace", sa.Text(), nullable=False),
        sa.Column("preset", sa.Text(), nullable=False),
        sa.Column("owner_version", sa.Integer(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.Column("kind", sa.String(32), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=True),
        sa.Column("overruled", sa.Boolean(), nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.CheckConstraint("kind IN ('choice', 'feedback')", name="ck_preference_signals_kind"),
        sa.PrimaryKeyConstraint("id", name="pk_preference_signals"),
    )
    op.create_index(
        "ix_preference_signals_workspace_preset_at",
        "preference_signals",
        ["workspace", "preset", "at"],
    )
    op.create_table(
        "promotions",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("automation_id", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("source_run", sa.Text(), nullable=False),
        sa.Column("shadow_run", sa.Text(), nullable=True),
        sa.Column("canary_run", sa.Text(), nullable=True),
        sa.Column("approved_at", sa.BigInteger(), nullable=False),
        sa.Column("expires_at", sa.BigInteger(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.CheckConstraint(
            "state IN ('defined', 'shadow', 'canary', 'promoted', 'rolled-back')",
            name="ck_promotions_state",
        ),
        sa.PrimaryKeyConstraint("id", name="pk_promotions"),
    )
    op.create_index("ix_promotions_state", "promotions", ["state"])
    op.create_table(
        "goals",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("objective", sa.Text(), nullable=False),
        sa.Column("deadline", sa.BigInteger(), nullable=False),
        sa.Column("route", sa.Text(), nullable=False),
        sa.Column("changed_at", sa.BigInteger(), nullable=False),
        sa.CheckConstraint("state IN ('paused', 'closed')", name="ck_goals_state"),
        sa.PrimaryKeyConstraint("id", name="pk_goals"),
    )
    op.create_table(
        "goal_responses",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("goal_id", sa.Text(), nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("events", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.BigInteger(), nullable=False),
        sa.Column("started_at", sa.BigInteger(), nullable=True),
        sa.Column("ended_at", sa.BigInteger(), nullable=True),
        sa.Column("duty_token", sa.BigInteger(), nullable=True),
        sa.Column("code", sa.Text(), nullable=True),
        sa.Column("text", sa.Text(), nullable=True),
        sa.Column("usage", sa.Text(), nullable=True),
        sa.CheckConstraint(
            "state IN ('waiting', 'running', 'reminded', 'unverified-draft', 'failed', "
            "'stopped', 'unknown')",
            name="ck_goal_responses_state",
        ),
        sa.PrimaryKeyConstraint("seq", name="pk_goal_responses"),
        sa.UniqueConstraint("id", name="uq_goal_responses_id"),
    )
    op.create_index("ix_goal_responses_goal_id_seq", "goal_responses", ["goal_id", "seq"])
    op.create_index("ix_goal_responses_state_due_at", "goal_responses", ["state", "due_at"])
    op.create_index(
        "one_waiting_response",
        "goal_responses",
        ["goal_id"],
        unique=True,
        sqlite_where=sa.text("state = 'waiting'"),
        postgresql_where=sa.text("state = 'waiting'"),
    )
    op.create_table(
        "goal_events",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("response_id", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("payload", sa.Text(), nullable=True),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("seq", name="pk_goal_events"),
        sa.UniqueConstraint("id", name="uq_goal_events_id"),
    )
    op.create_index("ix_goal_events_response_id", "goal_events", ["response_id"])
    forbid_changes("verdicts")
    forbid_changes("operations")
