"""`protect`, as the owner writes it."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from watchbill.base import git
from watchbill.base.errors import BadInput


def _check_pattern(text: str) -> str:
    from pathspec import GitIgnoreSpec

    sign, pattern = ("!", text.strip()[1:]) if text.strip().startswith("!") else ("", text.strip())
    pattern = pattern.removeprefix("./")
    if not pattern or pattern.startswith(("/", "~")) or {".", ".."} & set(pattern.split("/")):
        raise ValueError('Give a path inside the workspace, such as "tests/**".')
    if "\\" in pattern or pattern.startswith(("!", "#")):
        raise ValueError("Separate folders with /, and do not start with #.")
    if "\n" in pattern or "\0" in pattern:
        raise ValueError("Give each pattern as an item of its own.")
    try:
        GitIgnoreSpec.from_lines([pattern])
    except (ValueError, re.error):
        raise ValueError("This is not a pattern that .gitignore could hold.") from None
    return sign + pattern


Pattern = Annotated[str, Field(max_length=10_000), AfterValidator(_check_pattern)]
"""As in `.gitignore`, from the workspace. With `!` before it, what it matches is no check file."""


def require_matches(protect: Sequence[str], paths: Iterable[str]) -> None:
    """A mistyped pattern would protect nothing, and nobody would know."""
    from pathspec import GitIgnoreSpec

    paths = list(paths)
    for pattern in protect:
        if not any(map(GitIgnoreSpec.from_lines([pattern.lstrip("!")]).match_file, paths)):
            message = f"The protect pattern {pattern!r} matches no file."
            remedy = "Fix it, or remove it. It is read as in .gitignore, from the workspace."
            raise BadInput("protect-matches-nothing", message, remedy)


def files_in(workspace: Path, commit: str | None) -> Iterator[str]:
    """Those that work would start from: a commit's, or else the folder's own."""
    if commit:
        yield from git.ask(workspace, "ls-tree", "-r", "-z", "--name-only", commit).split("\0")[:-1]
        return
    for folder, folders, files in os.walk(workspace):
        folders[:] = [name for name in folders if name != ".git"]
        yield from (Path(folder, name).relative_to(workspace).as_posix() for name in files)
