"""Moving a home's ledger from SQLite into PostgreSQL.

The SQLite ledger stays locked throughout, and is in force until `config.toml` names the other. It
is then emptied, because a standby or an MCP server may have it open, and a second live ledger would
run everything twice.
"""

import json
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from watchbill.automations.runs import tasks
from watchbill.base.clock import Clock
from watchbill.base.errors import BadInput, Refused
from watchbill.base.files import PRIVATE, write_file
from watchbill.base.home import Home
from watchbill.base.userfiles import read_text
from watchbill.config import load_config
from watchbill.ledger import Ledger, Tx, duty, transfer
from watchbill.ledger.copies import copy_database
from watchbill.ledger.migrate import migrate
from watchbill.policy import audit
from watchbill.runbooks import store as runbooks


@dataclass(frozen=True)
class Moved:
    rows: dict[str, int]
    """By table."""
    kept: Path
    """The SQLite ledger as it was."""


def move(home: Home, url: str | None, clock: Clock | None = None) -> Moved:
    """Without `url`, the ledger goes to the database that `config.toml` names."""
    config = load_config(home)
    destination = _destination(url, config.database)
    if not home.ledger_file.exists():
        remedy = "A home with no ledger needs only database = ... in config.toml."
        raise Refused("nothing-to-move", f"There is no SQLite ledger in {home.path}.", remedy)
    patience = config.scheduler.lock_timeout
    kept = home.path / f"ledger-before-move-{(clock or Clock()).now():%Y%m%dT%H%M%SZ}.db"
    with (
        closing(Ledger(home.ledger_file, lock_timeout=patience, clock=clock)) as old,
        closing(Ledger(destination, lock_timeout=patience, clock=clock)) as new,
    ):
        migrate(old)
        when_new = transfer.counts_when_new()
        with old.write() as source:
            _require_idle(source)
            migrate(new)
            with new.write() as target:
                rows = transfer.transfer(source, target, when_new)
                duty.supersede(target, duty.current(source).token)
                moved = audit.Event(audit.OWNER, "move", "ledger", "done", "from SQLite")
                audit.record(target, [moved])
            copy_database(home.ledger_file, kept)
            if config.database is None:
                _name_database(home, destination)
            home.note_location(destination)
            with new.write() as target:
                runbooks.mark(target, home)  # From which the hooks learn where to look.
            transfer.empty_out(source)
    for suffix in ("", "-wal", "-shm"):
        Path(f"{home.ledger_file}{suffix}").unlink(missing_ok=True)
    return Moved(rows, kept)


def _destination(typed: str | None, configured: str | None) -> str:
    # No message repeats an address, which may hold a password.
    chosen = (typed or configured or "").strip()
    if not chosen:
        remedy = "Give it, as in: watchbill move-ledger postgresql://USER@HOST/NAME"
        raise BadInput("no-database", "The database to move to is not known.", remedy)
    if configured is not None and chosen != configured.strip():
        remedy = "Leave the address out to use that one, or remove database from config.toml."
        raise BadInput("other-database", "config.toml names another database.", remedy)
    return chosen


def _require_idle(tx: Tx) -> None:
    duty.require_free(tx, "move the ledger")
    if tasks.any_leased(tx):
        message = "Cannot move the ledger while a run is under way."
        raise Refused("run-under-way", message, "Wait for it, or end it: watchbill cancel RUN")


def _name_database(home: Home, url: str) -> None:
    """At the top, the one place where a key belongs to no table. The rest stays as it is."""
    file = home.config_file.resolve()
    rest = read_text(file) if file.exists() else ""
    write_file(file, f"database = {json.dumps(url, ensure_ascii=False)}\n{rest}", mode=PRIVATE)
