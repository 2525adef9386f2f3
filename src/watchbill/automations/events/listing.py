"""The files that an automation's patterns match, and the folders in which more may appear."""

import glob
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from watchbill.automations.definitions.definition import Definition
from watchbill.base.digests import digest_bytes
from watchbill.base.errors import BadInput
from watchbill.sandbox.supervisor.noting import mark_of

MAX_FILES = 50_000


class File(NamedTuple):
    path: Path
    size: int
    mark: str
    """Differs once it has been written to."""
    touched_at: float
    """When it was last written, moved or linked. Unlike its date, no copy can set this."""


class Folder(NamedTuple):
    path: Path
    is_deep: bool
    """Whether files below its subfolders can match."""
    names: str
    """The pattern's last part."""

    def may_hold_news(self, changed: Path) -> bool:
        is_subfolder = self.is_deep and os.path.isdir(changed)  # noqa: PTH112
        return is_subfolder or changed == self.path or fnmatchcase(changed.name, self.names)


def matching(definition: Definition) -> dict[str, File]:
    """By a key for its path. As in a shell, a wildcard matches no name that starts with a dot."""
    workspace = Path(definition.workspace)
    if not workspace.is_dir():  # Were it taken for empty, every file would be new on its return.
        message = f"The workspace {workspace} is not a folder."
        raise BadInput("missing-workspace", message, "Restore it, or apply another.")
    left_out = {path for each in _patterns(definition, "!") for path in _paths(workspace, each)}
    found = {}
    for path in (path for each in _patterns(definition) for path in _paths(workspace, each)):
        with suppress(OSError):
            if path not in left_out and stat.S_ISREG((status := path.stat()).st_mode):
                key = digest_bytes(os.fsencode(path))
                found[key] = File(path, status.st_size, mark_of(status), status.st_ctime)
        if len(found) > MAX_FILES:
            message = f"More than {MAX_FILES:,} files match."
            raise BadInput("too-many-files", message, "Narrow the patterns, or move old files.")
    return found


def folders(definition: Definition) -> Iterator[Folder]:
    """For each pattern, the part before its first wildcard. It need not exist."""
    for pattern in _patterns(definition):
        *above, name = Path(pattern).parts or ["*"]
        fixed = list(takewhile(lambda part: not glob.has_magic(part), above))
        yield Folder(Path(definition.workspace, *fixed), fixed != above or name == "**", name)


def _patterns(definition: Definition, sign: str = "") -> Iterator[str]:
    """A folder stands for the files in it."""
    for typed in definition.on.files if definition.on else ():
        if typed.startswith("!") == bool(sign):
            pattern = os.path.expanduser(typed.removeprefix(sign))  # noqa: PTH111
            is_folder = os.path.isdir(Path(definition.workspace, pattern))  # noqa: PTH112
            yield f"{pattern.rstrip('/')}/*" if is_folder or pattern.endswith("/") else pattern


def _paths(workspace: Path, pattern: str) -> Iterator[Path]:
    # Path.glob takes no absolute pattern, and matches hidden names.
    for name in glob.iglob(pattern, root_dir=workspace, recursive=True):  # noqa: PTH207
        yield Path(os.path.normpath(workspace / name))
