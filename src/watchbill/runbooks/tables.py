"""The runbooks' tables. `guard/ledger.py` reads and writes some of them in plain SQL."""

import sqlalchemy as sa

from watchbill.ledger.schema import Moment, Prose, Stored, choice, metadata, partial_index, required
from watchbill.runbooks.model.drive import Drive
from watchbill.runbooks.model.evidence import Evidence, Validity
from watchbill.runbooks.model.revisions import Revision
from watchbill.runbooks.model.runbook import Report, Runbook
from watchbill.runbooks.model.states import State


def _of_runbook() -> sa.Column[str]:
    return sa.Column("runbook", sa.Text, sa.ForeignKey("runbooks.id"), primary_key=True)


def _number(name: str = "number") -> sa.Column[int]:
    return sa.Column(name, sa.Integer, primary_key=True, autoincrement=False)


runbooks = sa.Table(
    "runbooks",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    required("run_id", Prose),
    required("workspace", Prose),
    choice("state", State),
    required("generation", sa.Integer),
    sa.Column("lease_until", Moment),
    sa.Column("decision", sa.Text, unique=True),
    required("changed_at", Moment),
    # What the guard needs, since it loads neither the configuration nor the body.
    required("way_out", Prose),
    required("reminder", Prose),
    required("spared_tools", Prose),
    required("body", Stored(Runbook)),
    sa.CheckConstraint(
        "state != 'finishing' OR lease_until IS NOT NULL", name="finishing_is_leased"
    ),
    sa.CheckConstraint(
        "(state IN ('awaiting_instruction', 'blocked')) = (decision IS NOT NULL)",
        name="pause_is_a_decision",
    ),
    partial_index(
        "one_open_runbook_per_workspace",
        "workspace",
        where="state NOT IN ('completed', 'cancelled', 'failed')",
        unique=True,
    ),
)

revisions = sa.Table(
    "runbook_revisions", metadata, _of_runbook(), _number(), required("body", Stored(Revision))
)

evidence = sa.Table(
    "runbook_evidence", metadata, _of_runbook(), _number(), required("body", Stored(Evidence))
)

validity = sa.Table(
    "runbook_validity",
    metadata,
    _of_runbook(),
    _number("revision"),
    _number("evidence"),
    choice("validity", Validity),
)

reports = sa.Table(
    "runbook_reports", metadata, _of_runbook(), _number(), required("body", Stored(Report))
)

drives = sa.Table(
    "runbook_drives",
    metadata,
    _of_runbook(),
    required("is_on", sa.Boolean),
    required("body", Stored(Drive)),
)

conversations = sa.Table(
    "runbook_conversations",
    metadata,
    _of_runbook(),
    sa.Column("conversation", Prose, primary_key=True),
    required("folder", Prose),
    sa.Column("reminded_of", sa.Integer),
)

jobs = sa.Table(
    "runbook_jobs",
    metadata,
    _of_runbook(),
    sa.Column("conversation", Prose, primary_key=True),
    sa.Column("id", Prose, primary_key=True),
    required("label", Prose),
    required("subagent", sa.Boolean),
)

lines = sa.Table(
    "runbook_lines",
    metadata,
    _of_runbook(),
    sa.Column("conversation", Prose, primary_key=True),
    required("generation", sa.Integer),
    required("prompt_id", Prose),
    required("digest", sa.Text),
)
