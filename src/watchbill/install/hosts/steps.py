"""A change is planned before it is made, so a dry run shows it and a second run has none left."""

import json
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from watchbill.base.errors import BadInput
from watchbill.base.files import write_file
from watchbill.base.userfiles import read_text
from watchbill.install.hosts.contents import Files


@dataclass(frozen=True)
class Step:
    words: str
    perform: Callable[[], object]
    question: str | None = None
    """What the owner must say yes to before any step of the plan is taken."""


def fill(folder: Path, files: Files) -> Iterator[Step]:
    """Make a folder of Watchbill's own hold these files, and no skill that it had before."""
    for name, text in files.items():
        path = folder / name
        if not path.is_file() or path.read_bytes() != text.encode():
            yield Step(f"write {path}", partial(write, path, text))
    for skill in sorted(folder.glob("**/skills/*/SKILL.md")):
        if skill.relative_to(folder).as_posix() not in files:
            yield from remove(skill.parent)


def remove(folder: Path) -> Iterator[Step]:
    if folder.exists():
        yield Step(f"remove {folder}", partial(shutil.rmtree, folder))


def read_exactly(path: Path) -> str:
    """One of the owner's files, with its byte-order mark and line ends, to be written back."""
    read_text(path)  # For its limits and its errors.
    return path.read_bytes().decode()


def read_object(path: Path) -> dict[str, Any]:
    """A host's JSON file. One that is missing or empty says nothing."""
    try:
        return dict(json.loads(read_text(path).strip() or "{}")) if path.is_file() else {}
    except (ValueError, TypeError, RecursionError) as error:
        raise unreadable(path, f"is not a JSON object: {error}") from error


def write(path: Path, text: str) -> None:
    """Replace a file at once. A link to it stays a link, and it keeps its permissions."""
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    write_file(target, text)


def unreadable(path: Path, problem: str) -> BadInput:
    remedy = "Fix that file, and run this again. Nothing was changed."
    return BadInput("unreadable-settings", f"{path} {problem}.", remedy)
