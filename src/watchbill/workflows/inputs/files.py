"""The files that an input names: by their name, by a pattern, or by their folder."""

import os
import re
from pathlib import Path, PurePath

from watchbill.base.errors import BadInput
from watchbill.base.home import Home
from watchbill.base.paths import is_within
from watchbill.workflows.inputs.reading_process import PLAIN
from watchbill.workflows.readers.documents import FORMATS

MAX_FILES_IN_A_FOLDER = 10_000


class NoFileMatches(BadInput):
    """A pattern or a folder is sound, and has no file at present."""


def files_in(folder: Path, home: Home | None) -> tuple[list[str], list[str]]:
    """The documents at any depth, and what else is there. Hidden files are neither.

    A document is known by its suffix, so that a key or a program beside it is not sent to a model.
    """
    documents: list[str] = []
    others: list[str] = []

    def note(error: OSError) -> None:
        others.append(os.path.relpath(error.filename, folder))

    for parent, folders, names in os.walk(folder, onerror=note):
        folders[:] = [name for name in folders if not _hidden(PurePath(name))]
        links = [name for name in folders if Path(parent, name).is_symlink()]
        for path in (Path(parent, name) for name in names + links if not _hidden(PurePath(name))):
            real = Path(os.path.realpath(path))
            inside = real.is_relative_to(folder.resolve())
            private = home is not None and is_within(real, home.path)
            known = path.suffix.lower() in (*PLAIN, *FORMATS) and real.is_file()
            name = os.fsencode(path.relative_to(folder)).decode(errors="replace")
            (documents if known and inside and not private else others).append(name)
        if len(documents) + len(others) > MAX_FILES_IN_A_FOLDER:
            message = f"{folder} holds over {MAX_FILES_IN_A_FOLDER:,} files."
            raise BadInput("input-too-large", message, "Name a folder within it, or the files.")
    return sorted(documents), sorted(others)


def find_files(entry: str, workspace: Path, home: Home | None) -> list[str]:
    """The file or folder that an input names, or the files that its pattern matches."""
    try:
        _require_readable(entry, workspace, home)
        if not re.search(r"[*?[]", entry) or (workspace / entry).exists():
            return [entry]
        names = _matches(entry, workspace)
        for name in names:
            _require_readable(name, workspace, home)
    except (ValueError, OSError, RuntimeError) as error:
        message = f"{entry[:200]!r} is not a usable path or pattern: {error}."
        raise BadInput("invalid-input", message, 'Write one such as "notes/*.md".') from error
    if not names:
        message = f"No file in {workspace} matches {entry!r}."
        raise NoFileMatches("no-materials", message, "Check the pattern and the workspace.")
    return names


def _matches(pattern: str, workspace: Path) -> list[str]:
    """`*.pdf` finds SCAN.PDF. It passes over what systems leave beside a file, such as ~$a.docx."""
    any_case = re.sub(r"(?<=\.)[A-Za-z]+$", _in_any_case, pattern)
    found = sorted(path for path in workspace.glob(any_case) if path.is_file())
    paths = [path.relative_to(workspace) for path in found]
    return [str(path) for path in paths if _hidden(path) <= _hidden(PurePath(pattern))]


def _in_any_case(suffix: re.Match[str]) -> str:
    return "".join(f"[{letter.lower()}{letter.upper()}]" for letter in suffix[0])


def _hidden(path: PurePath) -> int:
    return sum(part.startswith((".", "~$")) for part in path.parts)


def _require_readable(name: str, workspace: Path, home: Home | None) -> None:
    """What a definition names is sent to a model, so it may not reach out, even by a link."""
    path = (workspace / name).resolve()
    if not is_within(path, workspace.resolve()):
        message = f"{name} is outside the workspace, {workspace}."
        raise BadInput("outside-workspace", message, "Move the file in, or widen the workspace.")
    if home and is_within(path, home.path):
        message = f"{name} is in Watchbill's home, which no workflow may read."
        raise BadInput("outside-workspace", message, "Copy the file into the workspace.")
    if path.exists() and not (path.is_file() or path.is_dir()):  # A pipe might never end.
        raise BadInput("unreadable-file", f"{name} is not a file.", "Name a file or a folder.")
