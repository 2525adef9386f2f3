"""What the checks look at. The ledger is read with plain SQL, and none of Watchbill's own code."""

import json
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from tests.chaos import repository, storage

SECOND = 1_000_000
"""In the ledger's unit."""

_TABLES = (
    "automations",
    "occurrences",
    "tasks",
    "attempts",
    "runs",
    "results",
    "reservations",
    "tallies",
    "deliveries",
    "inbox",
    "proposals",
    "recovery_runs",
    "recovery_steps",
    "run_events",
    "run_work",
    "held_calls",
)
_CALLS = "SELECT run_id, body FROM journal WHERE kind = 'call'"
_JSON_COLUMNS = {"diagnostic", "body", "change", "arguments"}


@dataclass
class Evidence:
    ledger: dict[str, list[dict]]
    """The rows of each table."""
    outside: dict[str, list[dict]]
    """The events of each kind. Each has its `place` in the whole log."""
    integrity: list[str]
    main: dict[str, str]
    """What happened to each file on the owner's branch: A, M or D for each commit."""
    files_in_git: set[str]
    worktrees: list[str]
    drained_at: int


def moment(time):
    return (time - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1)


def by(rows, key):
    return {row[key]: row for row in rows}


def grouped(rows, key):
    groups = defaultdict(list)
    for row in rows:
        groups[row[key]].append(row)
    return groups


def distinct(rows, key, value):
    groups = defaultdict(set)
    for row in rows:
        groups[row[key]].add(row[value])
    return groups


def is_at_rest(site):
    unfinished = "SELECT 1 FROM tasks UNION SELECT 1 FROM deliveries WHERE due_at IS NOT NULL"
    unfinished += " UNION SELECT 1 FROM run_work WHERE due_at IS NOT NULL"
    return not storage.query(site, unfinished)


def gather(site):
    outside = defaultdict(list)
    for place, event in enumerate(map(json.loads, site.log.read_text().splitlines())):
        outside[event["what"]].append(event | {"place": place})
    for file in site.workspace.glob("[!.]*"):
        outside["file"].append({"run_id": file.stem, "serial": int(file.suffix[1:])})
    with storage.connect(site) as connection:
        integrity = [line for (line,) in connection.execute("PRAGMA integrity_check")]
        connection.row_factory = _as_dict
        ledger = {name: connection.execute(f"SELECT * FROM {name}").fetchall() for name in _TABLES}
        ledger["journal"] = connection.execute(_CALLS).fetchall()
    in_git = (repository.history_of_main, repository.files_on_any_ref, repository.worktrees)
    drained_at = outside["draining"][-1]["at"]
    return Evidence(ledger, outside, integrity, *(read(site) for read in in_git), drained_at)


def _as_dict(cursor, row):
    return {
        name: json.loads(value) if name in _JSON_COLUMNS else value
        for (name, *_), value in zip(cursor.description, row, strict=True)
    }
