"""A diff as the review page lays it out: files in groups, and each patch as numbered lines."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from watchbill.changes.diffs import FileDiff

MOST_FILES = 2000
MOST_LINES = 5000
"""Of one file. Past either limit, the page points to the plain patch."""

_FEW_FILES = 30
_LINES_OF_A_PAGE, _LINES_OF_A_FILE = 1200, 400
_CHARACTERS_A_LINE = 200
_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)\S* @@")
_NOTES = {
    "Binary files": "It is not text.",
    "new mode 100755": "It was made executable.",
    "new file mode 100755": "It is executable.",
    "new mode 100644": "It is no longer executable.",
    "new file mode 120000": "It is a symbolic link.",
    "new file mode 160000": "It is a submodule.",
}


@dataclass(frozen=True)
class Line:
    sign: str
    """`+`, `-`, a space, or `@` for what is said about the lines."""
    text: str
    number: int | None = None
    """In the new file, or in the old one for a removed line."""


@dataclass(frozen=True)
class Shown:
    place: int
    file: FileDiff
    is_open: bool
    """Otherwise its lines are left out of the page, until it is unfolded."""


@dataclass(frozen=True)
class Group:
    name: str
    files: list[Shown]
    is_checks: bool = False


def grouped(files: Sequence[FileDiff]) -> list[Group]:
    """The check's own files come first. Many others are sorted into their folders."""
    room, is_few, shown = _LINES_OF_A_PAGE, len(files) <= _FEW_FILES, []
    for place, file in enumerate(files[:MOST_FILES]):
        size = max(file.patch.count("\n"), len(file.patch) // _CHARACTERS_A_LINE)
        is_open = (is_few or file.is_check) and size <= min(room, _LINES_OF_A_FILE)
        room -= size * is_open
        shown.append(Shown(place, file, is_open))
    checks = [each for each in shown if each.file.is_check]
    others = [each for each in shown if not each.file.is_check]
    groups = [Group("", checks, is_checks=True)]
    if is_few:
        groups.append(Group("", others))
    else:
        by_folder = groupby(sorted(others, key=_folder), _folder)
        groups += (Group(folder, list(its)) for folder, its in by_folder)
    return [group for group in groups if group.files]


def patch_lines(file: FileDiff) -> list[Line]:
    lines = list(_parse(file.patch.removesuffix("\n").split("\n")))
    # Line ends are worth showing only where they differ.
    if all(line.text.endswith("\r") for line in lines if line.number):
        lines = [Line(each.sign, each.text.removesuffix("\r"), each.number) for each in lines]
    if file.is_cut or len(lines) > MOST_LINES:
        return [*lines[:MOST_LINES], Line("@", "The rest is too long to show here.")]
    return lines or [
        Line("@", "Its content is the same." if file.status == "renamed" else "Empty.")
    ]


def _parse(lines: Sequence[str]) -> Iterator[Line]:
    old = new = 0
    is_header = True
    for text in lines:
        if hunk := _HUNK.match(text):
            old, new, is_header = int(hunk[1]), int(hunk[2]), False
            if max(old, new) > 1:
                yield Line("@", f"⋯{text[hunk.end() :].rstrip()}")
        elif is_header := is_header or text.startswith("diff --git "):
            yield from (Line("@", note) for start, note in _NOTES.items() if text.startswith(start))
        elif text.startswith("\\"):
            yield Line("@", "No line end.")
        else:
            sign = text[:1]
            yield Line(sign, text[1:], old if sign == "-" else new)
            old, new = old + (sign != "+"), new + (sign != "-")


def _folder(shown: Shown) -> str:
    return "/".join(shown.file.path.split("/")[:-1][:2]) + "/"
