"""Whether an automation and the file that it came from still say the same.

What counts is the file's keys and its `prompt_file`, so a comment or another line end is no change.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from pathlib import Path

import sqlalchemy as sa

from watchbill.automations.definitions import applied, files
from watchbill.automations.definitions.applied import Automation
from watchbill.automations.definitions.files import Parsed
from watchbill.automations.tables import applied_files
from watchbill.base.digests import digest_bytes
from watchbill.base.errors import BadInput
from watchbill.base.records import Record, tidy_key
from watchbill.base.userfiles import read_text, user_path
from watchbill.ledger import Tx


class FileState(StrEnum):
    SAME = "same"
    CHANGED = "changed"
    """The file has been edited since it was applied."""
    MISSING = "missing"
    OUTDATED = "outdated"
    """The automation was changed in another way, which applying the file would undo."""


class FileLink(Record):
    path: str
    state: FileState


def digest_of(parsed: Parsed) -> str:
    said = sorted(f"{tidy_key(key)}={value!r}" for key, value in parsed.keys.items())
    if isinstance(name := parsed.get("prompt_file"), str):
        said.append(files.as_prompt(read_text(parsed.folder / user_path(name.strip()))).strip())
    return digest_bytes(ascii(said).encode())


def record(tx: Tx, came_from: Mapping[str, tuple[str, str]]) -> None:
    """By automation, its file's path and `digest_of`."""
    forget(tx, came_from)
    rows = [{"automation_id": id, "path": p, "digest": d} for id, (p, d) in came_from.items()]
    tx.insert(applied_files, rows)


def forget(tx: Tx, automation_ids: Iterable[str]) -> None:
    own = applied_files.delete().where(applied_files.c.automation_id == sa.bindparam("this"))
    tx.each(own, [{"this": name} for name in automation_ids])


def look(tx: Tx, automations: Sequence[Automation]) -> dict[str, FileLink]:
    """By id, for those that came from a file. Each file is read now."""
    by_id, links = {each.id: each for each in automations}, {}
    for row in tx.rows_for(applied_files.select(), applied_files.c.automation_id, by_id):
        is_there = os.path.isfile(row.path)  # noqa: PTH113 - Path's raises when denied.
        if by_id[row.automation_id].file:
            state = _compared(row.path, row.digest) if is_there else FileState.MISSING
            links[row.automation_id] = FileLink(path=row.path, state=state)
        elif is_there:
            links[row.automation_id] = FileLink(path=row.path, state=FileState.OUTDATED)
    return links


def of_newest_files(tx: Tx, limit: int) -> dict[str, FileLink]:
    """`look`, for the files that were written last. Parsing thousands would take seconds."""
    rows = sorted(tx.rows(applied_files.select()), key=lambda row: -_written_at(row.path))
    found = applied.by_id(tx, [row.automation_id for row in rows[:limit]])
    return look(tx, list(found.values()))


def _written_at(path: str) -> float:
    try:
        return Path(path).stat().st_mtime
    except OSError:
        return 0


def _compared(path: str, digest: str) -> FileState:
    try:
        return FileState.SAME if digest_of(files.parse(path)) == digest else FileState.CHANGED
    except BadInput:
        return FileState.CHANGED
