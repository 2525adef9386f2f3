"""Making the commit that lands a change or takes it back. No branch or file is touched."""

import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from watchbill.base import git
from watchbill.base.errors import Refused
from watchbill.base.phrases import some
from watchbill.changes.trees import IDENTITY, TIMELESS

_CONFLICT, _BAD_USAGE = 1, 129


class Conflict(Refused):
    def __init__(self, paths: list[str]) -> None:
        self.paths = some(paths)
        super().__init__("conflict", f"There is a conflict in {self.paths}.", "")


def find(repository: Path, name: str) -> str | None:
    with suppress(git.GitFailed):
        return git.ask(
            repository, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}"
        )
    return None


def includes(repository: Path, tip: str, commit: str) -> bool:
    with suppress(git.GitFailed):
        git.run(repository, "merge-base", "--is-ancestor", commit, tip)
        return True
    return False


def files_of(repository: Path, commit: str) -> str:
    return git.ask(repository, "rev-parse", f"{commit}^{{tree}}")


def applied(repository: Path, old: str, new: str, onto: str) -> str:
    """The files of `onto`, with the change from `old` to `new`. Raises `Conflict`."""

    def stand_in(commit: str, *parent: str) -> str:  # Git 2.39 cannot be told a merge's base.
        making = ("commit-tree", "--no-gpg-sign", *parent, "-m", "", f"{commit}^{{tree}}")
        return git.ask(repository, *making, **IDENTITY, **TIMELESS)

    if onto == old:
        return files_of(repository, new)
    root = stand_in(old)
    sides = [stand_in(side, "-p", root) for side in (onto, new)]
    merging = ("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z")
    try:
        return git.ask(repository, *merging, *sides).partition("\0")[0]
    except git.GitFailed as error:
        if error.exit_code == _CONFLICT and error.output:
            raise Conflict(os.fsdecode(error.output).split("\0")[1:-1]) from None
        if error.exit_code == _BAD_USAGE:
            message = "Merging into a branch that has moved needs git 2.38 or later."
            raise Refused("old-git", message, "Update git, or do it by hand.") from error
        raise


@lru_cache(maxsize=256)  # It is asked again and again while a change waits.
def holds(repository: Path, tip: str, old: str, new: str) -> bool:
    """Whether the change is in `tip`, by a merge, a squash or a rebase."""
    if includes(repository, tip, new):
        return True
    with suppress(Refused):
        return applied(repository, old, new, tip) == files_of(repository, tip)
    return False


def lacks(repository: Path, tip: str, old: str, new: str) -> bool:
    """Whether the files of `tip` have nothing of the change, as after a revert."""
    with suppress(Refused):
        return applied(repository, new, old, tip) == files_of(repository, tip)
    return False


def message_of(repository: Path, commit: str) -> str:
    stored = git.run(repository, "cat-file", "commit", commit)
    return stored.partition(b"\n\n")[2].decode(errors="replace")
