"""Consistent copies of a SQLite ledger, taken while others go on writing to it."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from watchbill.base.errors import BadInput
from watchbill.base.files import put_in_place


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
    reading = closing(sqlite3.connect(f"{source.absolute().as_uri()}?mode=rw", uri=True))
    with reading as original, closing(sqlite3.connect(target)) as copy:
        original.backup(copy)


def replace_database(source: Path, target: Path, *, keep_as: Path) -> None:
    """Put `source` in the place of `target`, which is kept under another name if it exists."""
    if target.exists():
        try:
            require_sound(target, target)
        except BadInput:
            # SQLite can neither copy from a damaged file nor write over it.
            for suffix in ("", "-wal", "-shm"):
                with suppress(FileNotFoundError):
                    Path(f"{target}{suffix}").replace(f"{keep_as}{suffix}")
        else:
            copy_database(target, keep_as)
            overwrite_database(source, target)
            return
    copy_database(source, target)


def require_sound(file: Path, known_as: Path) -> None:
    try:
        with closing(sqlite3.connect(file)) as connection:
            (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.Error as error:
        verdict = str(error)
    if verdict != "ok":
        message = f"{known_as} is damaged: {verdict.splitlines()[-1]}."
        raise BadInput("damaged-ledger", message, "Use another backup.")
