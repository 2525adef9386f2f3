"""Going back to a backup.

Between a backup and its restoring, anything may have happened, and the backup knows none of it. So
the copy is made safe before it becomes the ledger: halted, with every slot, task, send and proposal
that was open in it closed as possibly done. Only a change to files goes on waiting, since it cannot
be made twice. A ledger that a daemon rescued is different while no other has taken its place:
nothing has happened since, so all that waits in it goes on waiting.

The ledger goes where this home keeps its own, whatever the backup's configuration says. So trying a
backup out in a new home cannot touch the database that it came from.
"""

import json
import os
import sqlite3
import zlib
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from watchbill.app import automatic_backups, backup_files, backups
from watchbill.app.assembly import assemble
from watchbill.automations.runs import tasks
from watchbill.automations.scheduler import reaping
from watchbill.base.clock import Clock
from watchbill.base.errors import BadInput, Refused
from watchbill.base.files import PRIVATE, write_file
from watchbill.base.home import Home
from watchbill.base.userfiles import read_text, user_path
from watchbill.changes import held_calls
from watchbill.changes import store as work
from watchbill.config import LiveConfig
from watchbill.delivery import approvals, outbox
from watchbill.instance import Instance
from watchbill.learning import upkeep
from watchbill.ledger import Ledger, LedgerUnavailable, duty, transfer
from watchbill.ledger.copies import copy_database, damage, replace_database
from watchbill.ledger.migrate import migrate, stored_revision
from watchbill.policy import audit, halt
from watchbill.recovery import intents
from watchbill.runbooks import store as runbooks

_RESTORED = "A backup was restored."
_GIVE_A_BACKUP = "Give a file that `watchbill backup` wrote."


@dataclass(frozen=True)
class Restored:
    restored_from: Path
    replaced: Path | None
    """Where the ledger that was in use has been kept."""
    replaced_files: tuple[str, ...] = ()
    replaced_files_in: Path | None = None
    left_postgresql: bool = False
    """Whether the backup was of PostgreSQL, and is now in SQLite."""
    is_unconfigured: bool = False
    """Whether neither the backup nor the home has a configuration."""
    halted: bool = True


def restore(home: Home, path: Path, clock: Clock | None = None) -> Restored:
    """Replace the ledger, which need not be readable, and the files that the backup has."""
    home.create()
    config = LiveConfig(home, forgiving=True)
    database, patience = config.latest().database, config.latest().scheduler.lock_timeout
    source = user_path(path).resolve()
    label = f"before-restore-{(clock or Clock()).now():%Y%m%dT%H%M%S%fZ}"
    kept = home.path / f"ledger-{label}.db"

    def opened(where: Path | str) -> closing[Ledger]:
        return closing(Ledger(where, lock_timeout=patience, clock=clock))

    with backup_files.draft_folder(home.path) as folder:
        draft, files = folder / "ledger.db", folder / "files"
        _unpack(source, draft, files)
        was_on_server = _name_database(files / home.config_file.name, database)
        token = 0
        has_ledger = bool(
            database or (home.ledger_file.exists() and home.ledger_file.stat().st_size)
        )
        if has_ledger:
            with opened(database or home.ledger_file) as old:
                token = _require_idle(old)
        with opened(draft) as ledger:
            copy = Instance(home, config, ledger, clock or Clock())
            _make_safe(
                copy, source, token, is_stale=has_ledger or not _is_last_rescued(home, source)
            )
        if database:
            with opened(draft) as ledger, opened(database) as old:
                _replace_on_server(ledger, old, keep_as=kept)
        else:
            replace_database(draft, home.ledger_file, keep_as=kept)
        for rescued in home.rescued_ledgers():  # From here on they are backups like any other.
            rescued.rename(rescued.with_name(rescued.name.replace("rescued", "earlier")))
        home.note_location(database)
        automatic_backups.forget_problem(home)
        halt.forget_request(home)  # The restored ledger is halted.
        replaced = backup_files.install(files, home, keep_in=home.path / label)
    with opened(database or home.ledger_file) as ledger, ledger.write() as tx:
        runbooks.mark(tx, home)
    return Restored(
        source,
        kept if kept.exists() else None,
        tuple(replaced),
        home.path / label if replaced else None,
        left_postgresql=was_on_server and not database,
        is_unconfigured=not home.config_file.exists(),
    )


def _unpack(source: Path, draft: Path, files: Path) -> None:
    if not (source.is_file() and os.access(source, os.R_OK)):
        raise BadInput("unreadable-file", f"{source} is no file that can be read.", _GIVE_A_BACKUP)
    fault = damage(source, thorough=False)
    if not fault:
        copy_database(source, draft)
        try:
            return backup_files.unpack(draft, files)
        except (sqlite3.Error, zlib.error, ValueError, TypeError) as error:
            fault = str(error)
    raise BadInput("damaged-ledger", f"{source} is damaged: {fault}.", "Use another backup.")


def _name_database(file: Path, database: str | None) -> bool:
    """Have a configuration name this database or none. Says whether it named one before."""
    import tomlkit

    try:
        document = tomlkit.parse(read_text(file))
    except (BadInput, tomlkit.exceptions.TOMLKitError):  # There is none, or it was broken.
        return False
    named = [document.pop(key) for key in list(document) if key.strip().lower() == "database"]
    if named != ([database] if database else []):
        first = f"database = {json.dumps(database, ensure_ascii=False)}" if database else "#"
        write_file(file, f"{first}\n{tomlkit.dumps(document)}", mode=PRIVATE)
    return bool(named)


def _replace_on_server(restored: Ledger, present: Ledger, *, keep_as: Path) -> None:
    with present.read() as tx:
        is_used = stored_revision(tx) is not None
    migrate(present)
    if is_used:
        backups.copy_ledger(present, keep_as)
    with restored.read() as source, present.write() as target:
        duty.require_free(target, "restore")
        transfer.overwrite(source, target)


def _require_idle(ledger: Ledger) -> int:
    """Refuse while anything is working on this ledger. Returns its duty token."""
    with suppress(LedgerUnavailable), ledger.read() as tx:  # A damaged or empty one has no holder.
        duty.require_free(tx, "restore")
        if tasks.any_leased(tx):
            message = "Cannot restore while a run is under way."
            raise Refused("run-under-way", message, "Wait for it, or end it: watchbill halt")
        return duty.current(tx).token
    return 0


def _is_last_rescued(home: Home, source: Path) -> bool:
    newest = home.newest_copy()
    return newest is not None and newest in home.rescued_ledgers() and newest.resolve() == source


def _make_safe(copy: Instance, source: Path, token: int, *, is_stale: bool) -> None:
    with copy.ledger.write() as tx:
        if stored_revision(tx) is None:
            raise BadInput("not-a-ledger", f"{source} is empty.", _GIVE_A_BACKUP)
        # One higher, for a daemon that may have taken duty since the token was read.
        duty.supersede(tx, token + 1)
    migrate(copy.ledger)
    with assemble(copy).engine.write() as ctx:
        halt.engage(ctx.tx, _RESTORED)
        if is_stale:
            outbox.forget_unsent(ctx.tx)
            changes = (each for each in work.waiting(ctx.tx) if each.work.branch or each.work.edits)
            spared = {each.proposal_id for each in changes}
            approvals.void_pending(ctx.tx, ctx.config, _RESTORED, but=spared)
            held_calls.doubt_all(ctx.tx)
            upkeep.close_the_past(ctx)
            intents.forget_running(ctx.tx)
            reaping.close_the_past(ctx)
        audit.record(ctx.tx, [audit.Event(audit.OWNER, "restore", "ledger", "done", source.name)])
