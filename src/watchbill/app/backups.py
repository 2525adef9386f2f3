"""Backing the home up. Nothing is called a backup, or replaces one, until it has been verified."""

import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path

from watchbill.app import backup_files
from watchbill.base.errors import BadInput, WatchbillError
from watchbill.base.files import PRIVATE, put_in_place
from watchbill.base.home import Home
from watchbill.base.userfiles import user_path
from watchbill.instance import Instance, how_to_restore
from watchbill.ledger import Ledger, duty, transfer
from watchbill.ledger.copies import damage, overwrite_database
from watchbill.ledger.migrate import migrate

TIME_IN_NAMES = "%Y%m%dT%H%M%SZ"
DAMAGED = "ledger-damaged"

_PATIENCE = timedelta(seconds=5)


def backup(instance: Instance, path: str, *, overwrite: bool, secrets: bool) -> Path:
    """Write one to a file, or into a folder under a name with the time."""
    target = user_path(path).resolve()
    if path.endswith("/"):
        target.mkdir(mode=0o700, parents=True, exist_ok=True)
    if target.is_dir():
        target /= f"watchbill-{instance.clock.now():{TIME_IN_NAMES}}.db"
    if target.parent == instance.home.path and (target.exists() or "ledger.db" in target.name):
        message = f"{target} is one of Watchbill's own files."
        raise BadInput("backup-in-home", message, "Give another path.")
    if not target.parent.is_dir():
        remedy = "Create it, or end the path with / to have a folder made."
        raise BadInput("missing-folder", f"There is no folder {target.parent}.", remedy)
    if target.exists() and not overwrite:
        raise BadInput("file-exists", f"{target} exists.", "Give another path, or add --force.")
    write(instance, target, secrets=secrets)
    return target


def write(instance: Instance, target: Path, *, secrets: bool) -> None:
    try:
        with backup_files.draft_folder(target.parent) as folder:
            draft = folder / "ledger.db"
            copy_ledger(instance.ledger, draft)  # First, so that every file it names is there.
            # The copy has the ledger's own pages, so this checks both.
            if fault := damage(draft, thorough=True):
                raise damaged(instance.home, fault)
            files = backup_files.chosen(instance, target, secrets=secrets)
            if not backup_files.pack(draft, files) or damage(draft, thorough=False):
                raise _not_written(target, "it did not read back as it was written")
            put_in_place(draft, target)
    except OSError as error:
        raise _not_written(target, f"{error.strerror}: {error.filename}") from error
    except (sqlite3.Error, OverflowError) as error:
        if instance.ledger.file and (fault := damage(instance.ledger.file, thorough=False)):
            raise damaged(instance.home, fault) from error
        raise _not_written(target, str(error)) from error


def copy_ledger(ledger: Ledger, target: Path) -> None:
    """Write a new SQLite file, as the ledger is at one moment, while others go on writing."""
    with ledger.read() as source:
        duty.current(source)  # Whatever lacks this is no ledger.
        if ledger.file:
            target.touch(mode=PRIVATE)
            overwrite_database(ledger.file, target)
            return
        with closing(Ledger(target, lock_timeout=_PATIENCE)) as copy:
            migrate(copy)
            with copy.write() as tx:
                transfer.overwrite(source, tx)


def damaged(home: Home, fault: str) -> WatchbillError:
    return WatchbillError(DAMAGED, f"The ledger is damaged: {fault}.", how_to_restore(home))


def _not_written(target: Path, cause: str) -> BadInput:
    remedy = "Nothing was replaced. Check the path, and that its disk has room."
    return BadInput("copy-failed", f"Cannot write the backup {target}: {cause}.", remedy)
