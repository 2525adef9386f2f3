"""What a repository tells the agents that work in it, as of a commit that no agent has touched."""

import posixpath
import re
from pathlib import Path

from watchbill.base import git
from watchbill.changes.trees import folders_above

MAX_CHARACTERS = 64_000

_NAMES = ("AGENTS.md", "CLAUDE.md")
_ONLY_AN_IMPORT = re.compile(r"@(\./)?(AGENTS|CLAUDE)\.md")


def of_repository(checkout: Path, commit: str) -> str:
    """From the top down to the workspace, so that the nearest comes last."""
    folders = list(folders_above(git.ask(checkout, "rev-parse", "--show-prefix") + "."))[::-1]
    paths = [posixpath.join(folder, name) for folder in folders for name in _NAMES]
    asked = "".join(f"{commit}:{path}\n" for path in paths).encode(errors="surrogateescape")
    reading = ("cat-file", "--batch=%(objecttype) %(objectsize)", "--follow-symlinks")
    answers = git.run(checkout, *reading, feed=asked)
    found: dict[str, str] = {}
    for path in paths:
        header, _, answers = answers.partition(b"\n")
        kind, _, size = header.rpartition(b" ")
        if size.isdigit():
            content, answers = answers[: int(size)], answers[int(size) + 1 :]
            text = content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").strip()
            if kind == b"blob" and text and not _ONLY_AN_IMPORT.fullmatch(text):
                found.setdefault(text, path)
    return "\n\n".join(
        f"The repository's {path} says:\n\n{text[:MAX_CHARACTERS]}"
        + ("\n[Cut short. Read the file for the rest.]" if len(text) > MAX_CHARACTERS else "")
        for text, path in found.items()
    )
