"""Backing the ledger up, and going back to a backup.

Between a backup and its restoring, anything may have happened, and the backup knows none of it. So
the copy is made safe before it becomes the ledger: halted, with every slot, task, send and proposal
that was open in it closed as possibly done.
"""

import os
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from watchbill.app.assembly import assemble
from watchbill.automations.runs import tasks
from watchbill.automations.scheduler import reaping
from watchbill.base.clock import Clock
from watchbill.base.errors import BadInput, Refused
from watchbill.base.home import Home
from watchbill.base.userfiles import user_path
from watchbill.config import LiveConfig
from watchbill.delivery import approvals, outbox
from watchbill.instance import Instance
from watchbill.learning import upkeep
from watchbill.ledger import Ledger, LedgerUnavailable, duty
from watchbill.ledger.copies import copy_database, replace_database, require_sound
from watchbill.ledger.migrate import migrate, stored_revision
from watchbill.policy import audit, halt
from watchbill.recovery import intents

_RESTORED = "A backup was restored."
_GIVE_A_BACKUP = "Give a file that `watchbill backup` wrote."


@dataclass(frozen=True)
class Restored:
    restored_from: Path
    replaced: Path | None
    """Where the ledger that was in use has been kept."""
    halted: bool = True


def backup(instance: Instance, path: str, *, overwrite: bool) -> Path:
    """Copy the ledger to a file, or into a folder under a name with the time."""
    if instance.ledger.file is None:
        raise _on_postgresql("pg_dump")
    target = user_path(path).resolve()
    if path.endswith("/"):
        target.mkdir(mode=0o700, parents=True, exist_ok=True)
    if target.is_dir():
        target /= f"watchbill-{instance.clock.now():%Y%m%dT%H%M%SZ}.db"
    if target.parent == instance.home.path and (target.exists() or "ledger.db" in target.name):
        message = f"{target} is one of Watchbill's own files."
        raise BadInput("backup-in-home", message, "Give another path.")
    if not target.parent.is_dir():
        remedy = "Create it, or end the path with / to have a folder made."
        raise BadInput("missing-folder", f"There is no folder {target.parent}.", remedy)
    if target.exists() and not overwrite:
        raise BadInput("file-exists", f"{target} exists.", "Give another path, or add --force.")
    copy_database(instance.ledger.file, target)
    return target


def restore(home: Home, path: Path, clock: Clock | None = None) -> Restored:
    """Replace the ledger. It need not be readable, which is often why it is being replaced."""
    home.create()
    config = LiveConfig(home)
    if config.latest().database:
        raise _on_postgresql("pg_restore, then `watchbill halt` before any daemon starts")
    source = user_path(path).resolve()
    if not (source.is_file() and os.access(source, os.R_OK)):
        raise BadInput("unreadable-file", f"{source} is no file that can be read.", _GIVE_A_BACKUP)
    require_sound(source, source)
    lock_timeout = config.latest().scheduler.lock_timeout
    with TemporaryDirectory(dir=home.path) as folder:
        draft = Path(folder, "ledger.db")
        copy_database(source, draft)
        token = 0
        if home.ledger_file.exists():
            with closing(Ledger(home.ledger_file, lock_timeout=lock_timeout, clock=clock)) as old:
                token = _require_idle(old)
        with closing(Ledger(draft, lock_timeout=lock_timeout, clock=clock)) as ledger:
            _make_safe(Instance(home, config, ledger, clock or Clock()), source, token)
        kept = home.path / f"ledger-before-restore-{(clock or Clock()).now():%Y%m%dT%H%M%S%fZ}.db"
        existed = home.ledger_file.exists()
        replace_database(draft, home.ledger_file, keep_as=kept)
    return Restored(source, kept if existed else None)


def _require_idle(ledger: Ledger) -> int:
    """Refuse while anything is working on this ledger. Returns its duty token."""
    with suppress(LedgerUnavailable), ledger.read() as tx:  # A damaged ledger has no holder.
        duty.require_free(tx, "restore")
        if tasks.any_leased(tx):
            message = "Cannot restore while a run is under way."
            raise Refused("run-under-way", message, "Wait for it, or end it: watchbill halt")
        return duty.current(tx).token
    return 0


def _make_safe(copy: Instance, source: Path, token: int) -> None:
    with copy.ledger.write() as tx:
        if stored_revision(tx) is None:
            raise BadInput("not-a-ledger", f"{source} is empty.", _GIVE_A_BACKUP)
        # One higher, for a daemon that may have taken duty since the token was read.
        duty.supersede(tx, token + 1)
    migrate(copy.ledger)
    with assemble(copy).engine.write() as ctx:
        halt.engage(ctx.tx, _RESTORED)
        outbox.forget_unsent(ctx.tx)
        approvals.void_pending(ctx.tx, ctx.config, _RESTORED)
        upkeep.close_the_past(ctx)
        intents.forget_running(ctx.tx)
        reaping.close_the_past(ctx)
        audit.record(ctx.tx, [audit.Event(audit.OWNER, "restore", "ledger", "done", source.name)])


def _on_postgresql(tool: str) -> Refused:
    message = "The ledger is in PostgreSQL, which has its own tools for backups."
    return Refused("not-sqlite", message, f"Use {tool}.")
