"""Recovery's tables. They hold identifiers, codes and digests, and no content."""

import sqlalchemy as sa

from watchbill.ledger.schema import Moment, Serial, choice, metadata, required
from watchbill.recovery.states import RunState, StepName, StepState

runs = sa.Table(
    "recovery_runs",
    metadata,
    sa.Column("seq", Serial, primary_key=True),
    required("run_id", sa.Text),
    required("job_id", sa.Text),
    required("preview", sa.Boolean),
    choice("state", RunState),
    sa.Column("code", sa.Text),
    required("catalog_version", sa.Integer),
    required("catalog_digest", sa.Text),
    required("owner_version", sa.Integer),
    required("authority", sa.Text),
    required("nonce", sa.Text),
    required("plan_digest", sa.Text),
    required("started_at", Moment),
    required("deadline", Moment),
    sa.Column("ended_at", Moment),
    sa.UniqueConstraint("run_id"),
    sa.Index(None, "job_id", "preview", "seq"),
    sa.Index(None, "state"),
)

steps = sa.Table(
    "recovery_steps",
    metadata,
    required("run_id", sa.Text),
    choice("step", StepName),
    required("key", sa.Text),
    required("action", sa.Text),
    required("action_digest", sa.Text),
    sa.Column("before_digest", sa.Text),
    required("deadline", Moment),
    choice("state", StepState),
    sa.Column("code", sa.Text),
    sa.Column("after_digest", sa.Text),
    sa.PrimaryKeyConstraint("run_id", "step"),
    sa.CheckConstraint("(state = 'intended') = (code IS NULL)", name="a_receipt_has_a_code"),
    sa.Index(None, "state"),
)

probes = sa.Table(
    "recovery_probes",
    metadata,
    sa.Column("automation_id", sa.Text, primary_key=True),
    sa.Column("digest", sa.Text, primary_key=True),
    required("opened_at", Moment),
    required("probes", sa.Integer),
    required("probed_at", Moment),
)

bootstrap = sa.Table(
    "recovery_bootstrap",
    metadata,
    sa.Column("generation", sa.BigInteger, primary_key=True, autoincrement=False),
    required("duty_token", sa.BigInteger),
    sa.Column("attestation", sa.Text),
)
