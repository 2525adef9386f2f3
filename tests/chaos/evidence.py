"""What the checks look at. The ledger is read with plain SQL, and none of Watchbill's own code."""

import json
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from tests.chaos import storage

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
)
_JSON_COLUMNS = {"diagnostic", "body", "change"}


@dataclass
class Evidence:
    ledger: dict[str, list[dict]]
    """The rows of each table."""
    outside: dict[str, list[dict]]
    """The events of each kind."""
    integrity: list[str]
    drained_at: int


def moment(time):
    return (time - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1)


def is_at_rest(site):
    unfinished = "SELECT 1 FROM tasks UNION SELECT 1 FROM deliveries WHERE due_at IS NOT NULL"
    with storage.connect(site) as connection:
        return not connection.execute(unfinished).fetchall()


def gather(site):
    outside = defaultdict(list)
    for event in map(json.loads, site.log.read_text().splitlines()):
        outside[event["what"]].append(event)
    for file in site.workspace.glob("[!.]*"):
        outside["file"].append({"run_id": file.stem})
    with storage.connect(site) as connection:
        integrity = [line for (line,) in connection.execute("PRAGMA integrity_check")]
        connection.row_factory = _as_dict
        ledger = {name: connection.execute(f"SELECT * FROM {name}").fetchall() for name in _TABLES}
    return Evidence(ledger, outside, integrity, drained_at=outside["draining"][-1]["at"])


def _as_dict(cursor, row):
    return {
        name: json.loads(value) if name in _JSON_COLUMNS else value
        for (name, *_), value in zip(cursor.description, row, strict=True)
    }
