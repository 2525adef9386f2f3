"""The guard's own way into the ledger, in plain SQL that both databases run."""

import os
import sqlite3
import time

from watchbill.base.paths import is_within
from watchbill.runbooks.guard import marks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from watchbill.runbooks.guard.calls import Caller, Job

WRITER_LOCK = 0x7761746368
"""The one that `ledger/postgresql.py` takes, which is too heavy to import here."""

_WAIT_SECONDS = 2
_ENDED = ("completed", "cancelled", "failed")
_STANDING = f"""
    SELECT r.id, r.run_id, r.workspace, r.state, r.generation, r.lease_until, r.way_out,
           r.reminder, r.spared_tools, c.folder, c.reminded_of, l.prompt_id
    FROM runbooks r
    LEFT JOIN runbook_conversations c ON c.runbook = r.id AND c.conversation = ?
    LEFT JOIN runbook_lines l ON l.runbook = r.id AND l.conversation = ?
    WHERE r.state NOT IN {_ENDED} OR r.id IN (SELECT runbook FROM runbook_conversations)
    ORDER BY r.changed_at DESC
"""
_OF_CALLER = "runbook = ? AND conversation = ?"


class Standing:
    """A runbook that is open or still holds conversations, as it concerns one conversation."""

    def __init__(self, row: "Any") -> None:
        self.key: str = row[0]
        self.run_id: str = row[1]
        self.workspace: str = row[2]
        self.state: str = row[3]
        self.generation: int = row[4]
        if self.state == "finishing" and row[5] <= time.time() * 1_000_000:
            self.state = "executing"  # The Finish Gate's process died.
        self.way_out: str = row[6]
        self.reminder: str = row[7]
        self.spared: list[str] = row[8].split()
        self.last_folder: str | None = row[9]
        """Where the conversation last worked, if it has taken part."""
        self.was_reminded: bool = row[10] == self.generation
        self.waiting_line: str | None = row[11]
        """The id of a message that is obeyed once the host shows that a person typed it."""

    @property
    def took_part(self) -> bool:
        return self.last_folder is not None

    @property
    def has_ended(self) -> bool:
        return self.state in _ENDED

    @property
    def is_under_way(self) -> bool:
        return self.state != "defining" and not self.has_ended


class Ledger:
    """It connects on first use, so a call that no runbook can concern costs no connection."""

    def __init__(self, home: str, caller: "Caller") -> None:
        self._home = home
        self._caller = caller
        self._marked = marks.read(home)
        self._is_remote = marks.POSTGRESQL in self._marked
        self._connection: Any = None

    def standing(self, places: list[str]) -> list[Standing]:
        """The runbooks that this conversation took part in, or that cover any of these places."""
        conversation = self._caller.conversation
        is_unused = self._is_remote or not os.path.exists(self._file)
        if is_unused and not marks.concern(self._marked, conversation, places):
            return []
        found = map(Standing, self._execute(_STANDING, conversation, conversation).fetchall())
        return [
            each
            for each in found
            if each.took_part or any(is_within(place, each.workspace) for place in places)
        ]

    def inherited(self, parent: str | None) -> list[str]:
        """The runbooks of a fork's parent. Unnamed, it may be any that worked in this folder."""
        folder = self._caller.folder
        if not self._marked:
            return []
        query = "SELECT DISTINCT runbook FROM runbook_conversations WHERE"
        if parent:
            return [row[0] for row in self._execute(f"{query} conversation = ?", parent).fetchall()]
        keys = [row[0] for row in self._execute(f"{query} folder = ?", folder).fetchall()]
        return keys + [each.key for each in self.standing([folder]) if each.state != "defining"]

    def join(self, key: str) -> None:
        conversation = self._caller.conversation
        self._begin()
        self._execute(
            "INSERT INTO runbook_conversations (runbook, conversation, folder) VALUES (?, ?, ?)"
            " ON CONFLICT (runbook, conversation) DO UPDATE SET folder = excluded.folder",
            *(key, conversation, self._caller.folder),
        )
        marks.replace(self._home, [*marks.read(self._home), conversation])
        self._execute("COMMIT")

    def note_reminder(self, runbook: Standing) -> None:
        statement = f"UPDATE runbook_conversations SET reminded_of = ? WHERE {_OF_CALLER}"
        self._execute(statement, runbook.generation, runbook.key, self._caller.conversation)

    def add_jobs(self, key: str, jobs: "list[Job]", *, replacing: bool = False) -> None:
        conversation = self._caller.conversation
        self._begin()
        if replacing:
            self._execute(f"DELETE FROM runbook_jobs WHERE {_OF_CALLER}", key, conversation)
        for job in jobs:
            self._execute(
                "INSERT INTO runbook_jobs (runbook, conversation, id, label, subagent)"
                " VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
                *(key, conversation, job.id, job.label, job.subagent),
            )
        self._execute("COMMIT")

    def drop_job(self, key: str, job_id: str) -> None:
        statement = f"DELETE FROM runbook_jobs WHERE {_OF_CALLER} AND id = ?"
        self._execute(statement, key, self._caller.conversation, job_id)

    def hold_line(self, runbook: Standing, message_id: str, digest: str) -> None:
        self._execute(
            "INSERT INTO runbook_lines (runbook, conversation, generation, prompt_id, digest)"
            " VALUES (?, ?, ?, ?, ?)",
            *(runbook.key, self._caller.conversation, runbook.generation, message_id, digest),
        )

    def take_line(self, key: str) -> tuple[int, str, str] | None:
        """Remove the waiting line, and give its generation, id and digest to one caller alone."""
        statement = f"DELETE FROM runbook_lines WHERE {_OF_CALLER}"
        returning = f"{statement} RETURNING generation, prompt_id, digest"
        rows = self._execute(returning, key, self._caller.conversation).fetchall()
        return tuple(rows[0]) if rows else None

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()

    @property
    def _file(self) -> str:
        return os.path.join(self._home, "ledger.db")

    def _begin(self) -> None:
        self._execute("BEGIN" if self._is_remote else "BEGIN IMMEDIATE")
        if self._is_remote:
            self._execute(f"SELECT pg_advisory_xact_lock({WRITER_LOCK})")

    def _execute(self, statement: str, *values: object) -> "Any":
        if self._connection is None:
            self._connection = self._postgresql() if self._is_remote else self._sqlite()
        if self._is_remote and statement not in ("BEGIN", "COMMIT"):
            with self._connection.transaction():  # Behind a pooler, no setting outlasts one.
                self._connection.execute(f"SET LOCAL statement_timeout = '{_WAIT_SECONDS}s'")
                return self._connection.execute(statement.replace("?", "%s"), values)
        return self._connection.execute(statement, values)

    def _sqlite(self) -> sqlite3.Connection:
        os.stat(self._file)  # Connecting would create it.
        connection = sqlite3.connect(self._file, timeout=_WAIT_SECONDS, isolation_level=None)
        # Checkpoints are left to `ledger/sqlite.py`, which knows when they are safe.
        connection.executescript("PRAGMA wal_autocheckpoint = 0; PRAGMA fullfsync = ON")
        return connection

    def _postgresql(self) -> object:
        import tomllib

        import psycopg

        with open(os.path.join(self._home, "config.toml"), encoding="utf-8-sig") as file:
            config = {key.strip().lower(): v for key, v in tomllib.loads(file.read()).items()}
        return psycopg.connect(
            config["database"].strip(),
            autocommit=True,
            connect_timeout=_WAIT_SECONDS,
            prepare_threshold=None,
        )
