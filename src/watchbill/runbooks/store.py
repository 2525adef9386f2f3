"""Reading and writing runbooks in the ledger."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from watchbill.base.credentials import scrub
from watchbill.base.errors import Refused
from watchbill.base.home import Home
from watchbill.base.prefixes import starts
from watchbill.config import Config
from watchbill.ledger import Tx
from watchbill.policy import audit, proposals
from watchbill.runbooks import tables
from watchbill.runbooks.fence import running_in
from watchbill.runbooks.guard import marks
from watchbill.runbooks.model import messages
from watchbill.runbooks.model.drive import Drive
from watchbill.runbooks.model.evidence import Event, Evidence, Proofs
from watchbill.runbooks.model.revisions import Revision
from watchbill.runbooks.model.runbook import Job, Report, Runbook, RunbookDetails
from watchbill.runbooks.model.states import ENDED, RUNBOOK
from watchbill.runbooks.tables import runbooks

LEASE = timedelta(seconds=20)
AGENT = "agent"

_DRIVEN = (
    sa.select(runbooks.c.body, tables.drives.c.body)
    .join_from(runbooks, tables.drives)
    .where(tables.drives.c.is_on)
)


def find(tx: Tx, key: str) -> Runbook | None:
    found: Runbook | None = tx.value(sa.select(runbooks.c.body).where(runbooks.c.id == key))
    return found


def deciding(tx: Tx, start_of_id: str) -> list[Runbook]:
    waiting = sa.select(runbooks.c.id, runbooks.c.decision).where(runbooks.c.decision.is_not(None))
    keys = [row.id for row in tx.rows(waiting) if starts(start_of_id, row.decision)]
    return [row.body for row in tx.rows_for(sa.select(runbooks.c.body), runbooks.c.id, keys)]


def listing(tx: Tx, workspace: str | None = None, run_id: str | None = None) -> list[Runbook]:
    """Runbooks, the last changed first."""
    query = sa.select(runbooks.c.body).order_by(runbooks.c.changed_at.desc(), runbooks.c.id)
    if run_id is not None:
        query = query.where(runbooks.c.run_id == run_id)
    if workspace is not None:
        query = query.where(runbooks.c.workspace == workspace)
    return [row.body for row in tx.rows(query)]


def details(tx: Tx, key: str) -> RunbookDetails | None:
    row = tx.row(runbooks.select().where(runbooks.c.id == key))
    if row is None:
        return None
    events = [
        Event(each.evidence, each.revision, each.validity)
        for each in _rows(tx, tables.validity, key)
    ]
    return RunbookDetails(
        runbook=row.body,
        revisions=[each.body for each in _rows(tx, tables.revisions, key)],
        proofs=Proofs([each.body for each in _rows(tx, tables.evidence, key)], events),
        reports=[each.body for each in _rows(tx, tables.reports, key)],
        jobs=_jobs(tx, row.body),
        proposal=proposals.get(tx, row.body.challenge) if row.body.challenge else None,
        conversations=len(_rows(tx, tables.conversations, key)),
        checking=row.lease_until is not None and row.lease_until > tx.now,
        drive=drive(tx, key),
    )


def drive(tx: Tx, key: str) -> Drive | None:
    found: Drive | None = tx.value(sa.select(tables.drives.c.body).filter_by(runbook=key))
    return found


def driven(tx: Tx) -> list[tuple[Runbook, Drive]]:
    return [(runbook, drive) for runbook, drive in tx.rows(_DRIVEN)]


def save_drive(tx: Tx, key: str, body: Drive) -> None:
    tx.put(tables.drives, {"runbook": key, "is_on": body.is_on, "body": body})


def create(tx: Tx, config: Config, runbook: Runbook) -> None:
    for other in listing(tx, runbook.workspace):
        if other.state not in ENDED:
            message = f"Runbook {other.run_id!r} is still {other.state.words} in this workspace."
            remedy = f"Finish it, or have the owner run `watchbill runbook cancel {other.run_id}`."
            raise Refused("runbook-open", message, remedy)
    identity = {"id": runbook.key, "run_id": runbook.run_id, "workspace": runbook.workspace}
    tx.insert(runbooks, [{**identity, "state": runbook.state, **_columns(tx, config, runbook)}])


def save(tx: Tx, config: Config, runbook: Runbook, *, leased: bool = False) -> Runbook:
    """Write the next generation. That ends whatever lease the last one had."""
    saved = runbook.but(generation=runbook.generation + 1)
    move = RUNBOOK.move(runbooks, saved.state).where(_same_generation(runbook))
    lease_until = tx.now + LEASE if leased else None
    tx.exactly(move, [{**_columns(tx, config, saved), "lease_until": lease_until}])
    return saved


def renew_lease(tx: Tx, runbook: Runbook) -> bool:
    """Whether this generation still held its lease. One that ran out stays so."""
    held = runbooks.update().where(_same_generation(runbook), runbooks.c.lease_until > tx.now)
    return bool(tx.execute(held.values(lease_until=tx.now + LEASE)).rowcount)


def add_revision(tx: Tx, key: str, revision: Revision, events: Sequence[Event] = ()) -> None:
    _append(tx, tables.revisions, key, [revision])
    tx.insert(tables.validity, [{"runbook": key, **vars(event)} for event in events])


def add_evidence(tx: Tx, key: str, evidence: Sequence[Evidence]) -> None:
    _append(tx, tables.evidence, key, evidence)


def add_report(tx: Tx, key: str, report: Report) -> None:
    _append(tx, tables.reports, key, [report.but(text=scrub(report.text))])


def forget_jobs(tx: Tx, key: str) -> int:
    return tx.execute(tables.jobs.delete().where(tables.jobs.c.runbook == key)).rowcount


def release(tx: Tx, workspace: str, conversation: str | None = None) -> int:
    """Free the conversations that ended runbooks hold: those of a workspace, and one more."""
    held = tables.conversations
    ended = sa.select(runbooks.c.id).where(runbooks.c.state.in_(ENDED))
    here = held.c.runbook.in_(ended.where(runbooks.c.workspace == workspace))
    this_one = held.c.runbook.in_(ended) & (held.c.conversation == conversation)
    return tx.execute(held.delete().where(here | this_one)).rowcount


def mark(tx: Tx, home: Home) -> None:
    """Write down in the home whom the guard may have to stop. This needs the writer's lock."""
    held = tables.conversations
    standing = runbooks.c.state.not_in(ENDED) | runbooks.c.id.in_(sa.select(held.c.runbook))
    workspaces = tx.execute(sa.select(runbooks.c.workspace).where(standing)).scalars().all()
    conversations = tx.execute(sa.select(held.c.conversation)).scalars().all()
    remote = [marks.POSTGRESQL] if tx.connection.dialect.name == "postgresql" else []
    marks.replace(str(home.path), [*remote, *workspaces, *conversations])


def record(tx: Tx, actor: str, action: str, runbook: Runbook, detail: str = "") -> None:
    target = f"runbook:{runbook.run_id}"
    audit.record(tx, [audit.Event(actor, action, target, runbook.state.value, detail)])


def _jobs(tx: Tx, runbook: Runbook) -> list[Job]:
    rows = _rows(tx, tables.jobs, runbook.key)
    return [Job(each.id, each.label, each.subagent) for each in rows] + running_in(tx, runbook)


def _same_generation(runbook: Runbook) -> sa.ColumnElement[bool]:
    return (runbooks.c.id == runbook.key) & (runbooks.c.generation == runbook.generation)


def _columns(tx: Tx, config: Config, runbook: Runbook) -> dict[str, Any]:
    return {
        "generation": runbook.generation,
        "decision": runbook.decision.id if runbook.decision else None,
        "changed_at": tx.now,
        "way_out": messages.way_out(runbook),
        "reminder": messages.reminder(runbook),
        "spared_tools": " ".join(config.runbooks.spared),
        "body": runbook,
    }


def _rows(tx: Tx, table: sa.Table, key: str) -> Sequence[Any]:
    return tx.rows(table.select().where(table.c.runbook == key).order_by(*table.primary_key))


def _append(tx: Tx, table: sa.Table, key: str, bodies: Sequence[object]) -> None:
    count = tx.value(sa.select(sa.func.count()).where(table.c.runbook == key))
    numbered = enumerate(bodies, count + 1)
    tx.insert(table, [{"runbook": key, "number": n, "body": body} for n, body in numbered])
