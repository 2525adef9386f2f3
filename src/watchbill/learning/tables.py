"""Learning's tables. `verdicts` and `operations` only grow, and the database holds them to it."""

from typing import Any

import sqlalchemy as sa

from watchbill.agents.turn import Usage
from watchbill.automations.definitions.applied import Scope
from watchbill.delivery.routes import Route
from watchbill.learning.states import (
    GoalState,
    Objective,
    PreferenceState,
    PromotionState,
    ResponseState,
    RuleState,
    SignalKind,
    Verdict,
)
from watchbill.ledger.schema import (
    Moment,
    Prose,
    Serial,
    Stored,
    choice,
    metadata,
    partial_index,
    required,
)


def in_scope(table: sa.Table, scope: Scope) -> sa.ColumnElement[bool]:
    return sa.and_(table.c.workspace == scope.workspace, table.c.preset == scope.preset)


def _scope() -> list[sa.Column[Any]]:
    return [required("workspace", Prose), required("preset", sa.Text)]


verdicts = sa.Table(
    "verdicts",
    metadata,
    sa.Column("run_id", sa.Text, primary_key=True),
    sa.Column("revision", sa.Integer, primary_key=True),
    required("saw_revision", sa.Integer),
    choice("verdict", Verdict),
    required("comment", Prose),
    required("owner_version", sa.Integer),
    required("at", Moment),
)

judgements = sa.Table(
    "judgements",
    metadata,
    sa.Column("run_id", sa.Text, primary_key=True),
    required("revision", sa.Integer),
    choice("objective", Objective),
    required("conflict", sa.Boolean),
    required("digest", sa.Text),
    *_scope(),
)

verdict_queue = sa.Table(
    "verdict_queue",
    metadata,
    sa.Column("run_id", sa.Text, primary_key=True),
    required("queued_at", Moment),
    required("attempts", sa.Integer),
    sa.Column("due_at", Moment),
    sa.Column("error", sa.Text),
    sa.Index(None, "due_at"),
)

episodes = sa.Table(
    "episodes",
    metadata,
    sa.Column("run_id", sa.Text, primary_key=True),
    required("revision", sa.Integer),
    required("run_seq", sa.BigInteger),
    required("automation_id", sa.Text),
    *_scope(),
    required("prompted", sa.Boolean),
    sa.Column("manual_work", sa.Text),
    sa.Index(None, "automation_id", "run_seq"),
    sa.Index(None, "manual_work"),
)

operations = sa.Table(
    "operations",
    metadata,
    sa.Column("id", Prose, primary_key=True),
    required("intent", sa.Text),
    required("code", sa.Text),
    required("at", Moment),
)

rules = sa.Table(
    "guidance_rules",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    required("version", sa.Integer),
    choice("state", RuleState),
    required("automation_id", sa.Text),
    *_scope(),
    required("advice", Prose),
    required("baseline_judged", sa.Integer),
    required("baseline_missed", sa.Integer),
    required("approved_at", Moment),
    sa.Column("retired_at", Moment),
    sa.Column("retired_by", sa.Text),
    partial_index(
        "one_active_rule",
        "automation_id",
        "workspace",
        "preset",
        where="state = 'active'",
        unique=True,
    ),
)

exposures = sa.Table(
    "exposures",
    metadata,
    sa.Column("rule_id", sa.Text, primary_key=True),
    sa.Column("run_id", sa.Text, primary_key=True),
)

preference_scopes = sa.Table(
    "preference_scopes",
    metadata,
    *_scope(),
    required("generation", sa.Integer),
    required("paused", sa.Boolean),
    sa.PrimaryKeyConstraint("workspace", "preset"),
)

preferences = sa.Table(
    "preferences",
    metadata,
    *_scope(),
    required("owner_version", sa.Integer),
    required("key", sa.Text),
    required("value", sa.Text),
    choice("state", PreferenceState),
    required("version", sa.Integer),
    required("changed_at", Moment),
    sa.PrimaryKeyConstraint("workspace", "preset", "owner_version", "key", "value"),
    partial_index(
        "one_active_value",
        "workspace",
        "preset",
        "owner_version",
        "key",
        where="state = 'active'",
        unique=True,
    ),
)

signals = sa.Table(
    "preference_signals",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    *_scope(),
    required("owner_version", sa.Integer),
    required("key", sa.Text),
    required("value", sa.Text),
    choice("kind", SignalKind),
    sa.Column("run_id", sa.Text),
    required("overruled", sa.Boolean),
    required("at", Moment),
    sa.Index(None, "workspace", "preset", "at"),
)

promotions = sa.Table(
    "promotions",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    choice("state", PromotionState),
    required("automation_id", sa.Text),
    required("digest", sa.Text),
    required("version", sa.Integer),
    required("source_run", sa.Text),
    sa.Column("shadow_run", sa.Text),
    sa.Column("canary_run", sa.Text),
    required("approved_at", Moment),
    required("expires_at", Moment),
    sa.Column("reason", sa.Text),
    sa.Index(None, "state"),
)

goals = sa.Table(
    "goals",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    choice("state", GoalState),
    required("objective", Prose),
    required("deadline", Moment),
    required("route", Stored(Route)),
    required("changed_at", Moment),
)

responses = sa.Table(
    "goal_responses",
    metadata,
    sa.Column("seq", Serial, primary_key=True),
    required("id", sa.Text),
    required("goal_id", sa.Text),
    choice("state", ResponseState),
    required("events", sa.Integer),
    required("due_at", Moment),
    sa.Column("started_at", Moment),
    sa.Column("ended_at", Moment),
    sa.Column("code", sa.Text),
    sa.Column("text", Prose),
    sa.Column("usage", Stored(Usage)),
    sa.Column("run_id", sa.Text),
    sa.UniqueConstraint("id"),
    sa.Index(None, "goal_id", "seq"),
    sa.Index(None, "state", "due_at"),
    partial_index("one_waiting_response", "goal_id", where="state = 'waiting'", unique=True),
)

events = sa.Table(
    "goal_events",
    metadata,
    sa.Column("seq", Serial, primary_key=True),
    required("id", sa.Text),
    required("response_id", sa.Text),
    required("digest", sa.Text),
    sa.Column("payload", Prose),
    required("at", Moment),
    sa.UniqueConstraint("id"),
    sa.Index(None, "response_id"),
)
