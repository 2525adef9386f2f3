"""The automations' tables.

`definitions`, `attempts` and `runs` only grow. `tasks` holds live work alone, so the queries of a
tick cost the same however long the history is. An occurrence has exactly one of: a task, a run, or
a reason why it was skipped. All three share its id.
"""

import sqlalchemy as sa

from watchbill.agents.turn import Usage
from watchbill.automations.receipts import Diagnostic, PutOff, Wait
from watchbill.automations.states import (
    AutomationState,
    CircuitState,
    IncidentState,
    Mode,
    RunStatus,
    SourceKind,
    TaskState,
    Trigger,
)
from watchbill.base.cancel import CancelReason
from watchbill.delivery.routes import Route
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

definitions = sa.Table(
    "definitions",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    required("body", sa.Text),
)

automations = sa.Table(
    "automations",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    required("version", sa.Integer),
    choice("state", AutomationState),
    required("digest", sa.Text),
    required("workspace", Prose),
    required("preset", sa.Text),
    required("setup", sa.Text),
    sa.Column("system_owner", sa.Text),
    required("anchor", Moment),
    sa.Column("last_slot", Moment),
    sa.Column("next_slot", Moment),
    sa.Column("due_at", Moment),
    required("changed_at", Moment),
    sa.Column("file", Prose),
    sa.CheckConstraint("due_at IS NULL OR state = 'active'", name="only_active_is_due"),
    partial_index("due_automations", "due_at", where="due_at IS NOT NULL"),
    sa.Index(None, "workspace", "preset"),
    partial_index("system_automations", "system_owner", "id", where="system_owner IS NOT NULL"),
    partial_index("active_setups", "setup", "id", where="state = 'active'"),
)

applied_files = sa.Table(
    "applied_files",
    metadata,
    sa.Column("automation_id", sa.Text, primary_key=True),
    required("path", Prose),
    required("digest", sa.Text),
)

occurrences = sa.Table(
    "occurrences",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    required("automation_id", sa.Text),
    choice("trigger", Trigger),
    required("scheduled_at", Moment),
    required("noticed_at", Moment),
    sa.Column("skip_reason", sa.Text),
    required("slots", sa.BigInteger),
    required("last_slot", Moment),
    partial_index(
        "skipped_occurrences", "automation_id", "scheduled_at", where="skip_reason IS NOT NULL"
    ),
)

tasks = sa.Table(
    "tasks",
    metadata,
    sa.Column("seq", Serial, primary_key=True),
    required("id", sa.Text),
    required("automation_id", sa.Text),
    choice("trigger", Trigger),
    choice("mode", Mode),
    required("scheduled_at", Moment),
    choice("state", TaskState),
    required("keeps_place", sa.Boolean),
    sa.Column("requester", sa.Text),
    sa.Column("digest", sa.Text),
    required("attempts", sa.Integer),
    required("token", sa.Integer),
    required("not_before", Moment),
    sa.Column("lease_ends_at", Moment),
    sa.Column("started_at", Moment),
    sa.Column("reservation", sa.Text),
    choice("cancel_reason", CancelReason, nullable=True),
    sa.Column("put_off", Stored(PutOff)),
    sa.UniqueConstraint("id"),
    sa.CheckConstraint(
        "state = 'queued' OR (digest IS NOT NULL AND lease_ends_at IS NOT NULL)",
        name="a_claim_is_frozen_and_leased",
    ),
    sa.Index(None, "automation_id", "seq"),
    partial_index("leased_tasks", "lease_ends_at", where="lease_ends_at IS NOT NULL"),
    partial_index(
        "one_active_task_per_automation",
        "automation_id",
        where="state <> 'queued' AND mode = 'production'",
        unique=True,
    ),
)

attempts = sa.Table(
    "attempts",
    metadata,
    sa.Column("run_id", sa.Text, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    required("digest", sa.Text),
    choice("status", RunStatus),
    sa.Column("started_at", Moment),
    required("ended_at", Moment),
    required("diagnostic", Stored(Diagnostic)),
    required("usage", Stored(Usage)),
)

runs = sa.Table(
    "runs",
    metadata,
    sa.Column("seq", Serial, primary_key=True),
    required("id", sa.Text),
    required("automation_id", sa.Text),
    required("digest", sa.Text),
    required("workspace", Prose),
    required("preset", sa.Text),
    choice("trigger", Trigger),
    choice("mode", Mode),
    choice("status", RunStatus),
    required("scheduled_at", Moment),
    sa.Column("started_at", Moment),
    required("ended_at", Moment),
    required("late", sa.Boolean),
    required("attempts", sa.Integer),
    required("diagnostic", Stored(Diagnostic)),
    required("usage", Stored(Usage)),
    sa.Column("context_digest", sa.Text),
    sa.Column("reported_usage", Stored(Usage)),
    sa.UniqueConstraint("id"),
    sa.Index(None, "automation_id", "seq"),
    sa.Index(None, "workspace", "preset", "seq"),
    sa.Index(None, "ended_at"),
    partial_index("unsuccessful_runs", "seq", where="status <> 'succeeded'"),
)

trials = sa.Table("trials", metadata, sa.Column("run_id", sa.Text, primary_key=True))

origins = sa.Table(
    "origins",
    metadata,
    sa.Column("run_id", sa.Text, primary_key=True),
    required("earlier_id", sa.Text),
    required("continues", sa.Boolean),
    sa.Column("said", Prose),
)

run_hours = sa.Table(
    "run_hours",
    metadata,
    sa.Column("hour", Moment, primary_key=True),
    sa.Column("status", sa.Text, primary_key=True),
    *(required(name, sa.BigInteger) for name in ("runs", "tokens", "microdollars", "unpriced")),
)

run_events = sa.Table(
    "run_events",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    required("run_id", sa.Text),
    required("digest", sa.Text),
    required("received_at", Moment),
    sa.Column("payload", Prose),
    required("name", Prose),
    sa.Column("waits_for", Stored(Wait)),
    sa.UniqueConstraint("run_id"),
    partial_index("kept_payloads", "received_at", where="payload IS NOT NULL"),
)

event_sources = sa.Table(
    "event_sources",
    metadata,
    required("automation_id", sa.Text),
    choice("kind", SourceKind),
    required("subject", sa.Text),
    sa.Column("noted_at", Moment),
    sa.Column("checked_at", Moment),
    required("failures", sa.Integer),
    sa.Column("problem", Prose),
    sa.PrimaryKeyConstraint("automation_id", "kind", "subject"),
    sa.Index(None, "kind", "subject"),
)

seen_items = sa.Table(
    "seen_items",
    metadata,
    required("automation_id", sa.Text),
    choice("kind", SourceKind),
    required("key", sa.Text),
    required("mark", sa.Text),
    sa.PrimaryKeyConstraint("automation_id", "kind", "key"),
)

results = sa.Table(
    "results",
    metadata,
    sa.Column("run_id", sa.Text, primary_key=True),
    required("stored_at", Moment),
    required("preview", Prose),
    required("body", sa.Text),
    sa.Index(None, "stored_at"),
)

journal = sa.Table(
    "journal",
    metadata,
    sa.Column("seq", Serial, primary_key=True),
    required("run_id", sa.Text),
    required("attempt", sa.Integer),
    required("writer", sa.Text),
    required("position", sa.Integer),
    required("at", Moment),
    required("label", Prose),
    required("kind", sa.Text),
    required("body", sa.Text),
    sa.Index(None, "run_id", "seq"),
)

texts = sa.Table(
    "texts",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    required("used_at", Moment),
    required("compressed", sa.LargeBinary),
)

memory = sa.Table(
    "memory",
    metadata,
    sa.Column("automation_id", sa.Text, primary_key=True),
    sa.Column("workspace", Prose, primary_key=True),
    sa.Column("name", Prose, primary_key=True),
    required("text", Prose),
    sa.Column("run_id", sa.Text),
    required("written_at", Moment),
)

circuits = sa.Table(
    "circuits",
    metadata,
    sa.Column("automation_id", sa.Text, primary_key=True),
    sa.Column("digest", sa.Text, primary_key=True),
    choice("state", CircuitState),
    required("version", sa.Integer),
    required("code", sa.Text),
    required("remedy", Prose),
    sa.Column("fingerprint", sa.Text),
    required("opened_at", Moment),
    sa.Column("probe_id", sa.Text),
    sa.Column("probe_ends_at", Moment),
    sa.CheckConstraint(
        "(state IN ('half-open', 'probing')) = (probe_id IS NOT NULL)", name="a_probe_has_a_task"
    ),
    sa.Index(None, "state"),
)

probe_operations = sa.Table(
    "probe_operations",
    metadata,
    sa.Column("id", Prose, primary_key=True),
    required("request_digest", sa.Text),
    required("run_id", sa.Text),
    required("circuit_version", sa.Integer),
)

incidents = sa.Table(
    "incidents",
    metadata,
    sa.Column("automation_id", sa.Text, primary_key=True),
    choice("state", IncidentState),
    required("generation", sa.Integer),
    required("revision", sa.Integer),
    required("digest", sa.Text),
    required("route", Stored(Route)),
    required("code", sa.Text),
    required("remedy", Prose),
    required("codes_told", sa.Text),
    required("failures", sa.Integer),
    required("missed_slots", sa.BigInteger),
    required("since", Moment),
    required("remind_at", Moment),
    sa.Index(None, "state", "remind_at"),
)
