"""The difference between two commits, file by file. No setting of a repository alters it."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from watchbill.base import git
from watchbill.base.digests import digest_bytes
from watchbill.base.records import Record

MAX_PATCH_CHARACTERS = 1024 * 1024

_COMPARING = ("diff-tree", "-r", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none")
_STATUS = {"A": "added", "D": "removed", "R": "renamed"}


class FileDiff(Record):
    path: str
    old_path: str
    status: str
    """`added`, `removed`, `renamed` or `changed`."""
    is_check: bool
    """Whether the file has a say in whether the check passes."""
    added: int
    removed: int
    patch: str
    is_cut: bool


def by_file(repository: Path, old: str, new: str, checks: Collection[str] = ()) -> list[FileDiff]:
    """Check files come first."""
    text = git.run(repository, *_COMPARING, "-M", "-p", old, new).decode(errors="replace")
    sections = iter(re.split(r"(?m)^(?=diff --git )", text)[1:])
    found = []
    for letter, old_path, path in _changes(repository, old, new):
        # A file that became a link, or the reverse, is shown as removed and then as added.
        patch = next(sections) + (next(sections) if letter == "T" else "")
        hunks = "".join(re.findall(r"(?m)^@@ .*\n(?:[-+ \\].*\n)*", patch))
        found.append(
            FileDiff(
                path=path,
                old_path=old_path,
                status=_STATUS.get(letter, "changed"),
                is_check=path in checks or old_path in checks,
                added=hunks.count("\n+"),
                removed=hunks.count("\n-"),
                patch=patch[:MAX_PATCH_CHARACTERS],
                is_cut=len(patch) > MAX_PATCH_CHARACTERS,
            )
        )
    return sorted(found, key=lambda each: not each.is_check)


def stat(repository: Path, old: str, new: str) -> str:
    """Empty if nothing differs. However many files there are, it ends with their total."""
    listed = git.run(repository, *_COMPARING, "-M", "--stat=100", "--stat-count=150", old, new)
    return listed.decode(errors="replace").rstrip("\n")


def fingerprint(repository: Path, old: str, new: str) -> str:
    """Equal for the same change to the same files, whatever else the commits hold."""
    return digest_bytes(git.run(repository, *_COMPARING, "--raw", "-z", old, new))


def paths(repository: Path, old: str, new: str, *options: str) -> set[str]:
    listed = git.run(repository, *_COMPARING, "--name-only", "-z", *options, old, new)
    return set(map(os.fsdecode, git.names(listed)))


def printable(path: str) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


def _changes(repository: Path, old: str, new: str) -> Iterator[tuple[str, str, str]]:
    listed = git.ask(repository, *_COMPARING, "-M", "--name-status", "-z", old, new)
    fields = map(printable, listed.split("\0")[:-1])
    for status in fields:
        first = next(fields)
        yield status[0], first, next(fields) if status.startswith("R") else first
