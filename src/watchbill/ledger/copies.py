"""Consistent copies of a SQLite ledger, taken while others go on writing to it."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from watchbill.base.errors import BadInput
from watchbill.base.files import put_in_place

FILES_TABLE = "sqlar"
"""Where a backup has the home's other files. The name and form are those of an SQLite Archive."""


def open_database(file: Path, how: str = "mode=rw", timeout: float = 5) -> sqlite3.Connection:
    """Unlike a plain `connect`, this never creates the file."""
    address = f"{file.absolute().as_uri()}?{how}"
    return sqlite3.connect(
        address, timeout, isolation_level=None, check_same_thread=False, uri=True
    )


def copy_database(source: Path, target: Path) -> None:
    """Write `target` whole or not at all, readable by the owner alone."""
    try:
        with TemporaryDirectory(dir=target.parent) as folder:
            draft = Path(folder, target.name)
            draft.touch(mode=0o600)
            overwrite_database(source, draft)
            put_in_place(draft, target)
    except (OSError, sqlite3.Error) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise BadInput(
            "copy-failed",
            f"Cannot copy {source} to {target}: {cause}.",
            "Check both paths, that the first is a Watchbill ledger, and that the disk has room.",
        ) from error


def overwrite_database(source: Path, target: Path) -> None:
    """Replace the content of `target` in one transaction, even while others have it open."""
    with closing(open_database(source)) as original, closing(sqlite3.connect(target)) as copy:
        copy.execute("PRAGMA fullfsync = ON")
        original.backup(copy)


def replace_database(source: Path, target: Path, *, keep_as: Path) -> None:
    """Put `source` in the place of `target`, which is kept under another name if it exists."""
    if target.exists() and target.stat().st_size and not damage(target, thorough=False):
        copy_database(target, keep_as)
        overwrite_database(source, target)
        return
    # SQLite can neither copy from a damaged file nor write over it. A log that outlived its file
    # would be applied to the new one.
    for suffix in ("", "-wal", "-shm"):
        with suppress(FileNotFoundError):
            Path(f"{target}{suffix}").replace(f"{keep_as}{suffix}")
    copy_database(source, target)


def damage(file: Path, *, thorough: bool) -> str | None:
    """The first fault that SQLite finds. Only a thorough check compares indexes with tables."""
    try:
        with closing(open_database(file)) as connection:
            check = "integrity_check" if thorough else "quick_check"
            (verdict,) = connection.execute(f"PRAGMA {check}(1)").fetchone()
    except (sqlite3.Error, UnicodeDecodeError) as error:  # The error may quote damaged text.
        verdict = str(error)
    return None if verdict == "ok" else str(verdict.splitlines()[-1])
