"""A large SQLite ledger: one real round of runs, repeated up to the present in SQL."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

from watchbill import Watchbill
from watchbill.base.clock import Clock

RUNS_EACH = 100
EVERY = timedelta(hours=4)

_SETTINGS = """
scheduler = {max_concurrency = 500, max_catch_up = 1000}
budgets.shared = {runs = 1000000, per = "1d"}
"""
_STEP = EVERY // timedelta(microseconds=1)
_TIMES = {"scheduled_at", "noticed_at", "last_slot", "started_at", "ended_at", "stored_at"}
_TIMES |= {"posted_at", "changed_at", "updated_at", "at", "hour"}
_IDS = {"id", "run_id", "about"}
_COPIED = {
    "occurrences": "1",
    "runs": "1",
    "results": "1",
    "deliveries": "kind = 'result'",
    "inbox": "kind = 'result'",
    "audit": "action = 'run'",
    "run_hours": "1",
}


class _Set(Clock):
    def __init__(self, moment):
        self.moment = moment

    def now(self):
        return self.moment


def build_ledger(home, automations, tables=tuple(_COPIED)):
    clock = _Set(datetime.now(UTC) - EVERY * RUNS_EACH - timedelta(minutes=1))
    home.mkdir(parents=True)
    (home / "config.toml").write_text(_SETTINGS)
    with Watchbill(home, clock=clock) as watchbill:
        watchbill.routine("fail", version=1)(lambda run: 1 / 0)
        watchbill.apply(*(_automation(number, home) for number in range(automations)))
        clock.moment += EVERY
        watchbill.drain()
        for number in range(3, automations, 4):
            watchbill.pause(f"job-{number:05}")
    with closing(sqlite3.connect(home / "ledger.db")) as database, database:
        database.execute("PRAGMA cache_size = -500000")
        for table in tables:
            _repeat(database, table, _COPIED[table])
        database.execute("UPDATE inbox SET unread = 0 WHERE kind = 'incident'")
        database.execute(
            "UPDATE automations SET due_at = due_at + :by, next_slot = next_slot + :by",
            {"by": _STEP * (RUNS_EACH - 1)},
        )


def _automation(number, home):
    work = {"routine": "fail"} if number % 20 == 0 else {"message": "**All** is well."}
    budget = {"runs": 10, "per": "1d"} if number % 2 else "shared"
    timing = {"schedule": {"every": "4h"}, "workspace": str(home.parent)}
    return {"id": f"job-{number:05}", "budget": budget, **work, **timing}


def _repeat(database, table, where):
    """Add each later round, with its own ids and times."""
    columns = [row[1] for row in database.execute(f"PRAGMA table_info({table})") if row[1] != "seq"]
    database.execute(f"CREATE TEMP TABLE first AS SELECT * FROM {table} WHERE {where}")
    values = ", ".join(map(_copy_of, columns))
    insert = f"INSERT INTO {table} ({', '.join(columns)}) SELECT {values} FROM first"
    for number in range(1, RUNS_EACH):
        database.execute(insert, {"round": number})
    database.execute("DROP TABLE first")


def _copy_of(column):
    if column in _TIMES:
        return f"{column} + :round * {_STEP}"
    if column in _IDS:
        return f"printf('%02x', :round) || {column}"
    return f":round >= {RUNS_EACH * 3 // 4}" if column == "unread" else column
