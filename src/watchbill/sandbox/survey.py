"""What in a folder of the owner's must be hidden from an agent, or kept as it is."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from watchbill.sandbox import repository
from watchbill.sandbox.supervisor.names import RUN_LATER

AUTOMATION_ENDINGS = (".toml", ".md", ".markdown")

_TEMPLATES = (".example", ".sample", ".template", ".dist")
_NOT_THE_OWNERS = frozenset({".git", ".hg", "node_modules", "__pycache__", "site-packages"})
_AUTOMATION_BYTES = 256 * 1024
_TOML_WORK = re.compile(rb"(?im)^\W*(prompt|prompt.file|command|workflow|routine|message)\W*=")
_TOML_ID = re.compile(rb"(?im)^\W*id\W*=")
_FRONT_MATTER = re.compile(rb"(?s)\A\W{0,3}\s*---+\s*\n(.*?)\n(?:---|\.\.\.)")
_FRONT_KEYS = re.compile(
    rb"(?im)^\W*(schedule|on|tools|verify|isolate|budget|preset|sandbox|context|command|prompt"
    rb"|prompt.file|workflow|routine|message|model|workspace|deliver.to|limits|pass.env)\W*:"
)
_PROMPT_FILE = re.compile(rb"""(?im)^\W*prompt.file["' ]*[=:] *["']?([^"'#\0\r\n]*[^"'#\0\s])""")


@dataclass(frozen=True)
class Survey:
    secrets: list[Path]
    """`.env` files that git does not hold, and folders in which there is no looking for any."""
    run_later: list[Path]
    environments: list[Path]
    """Python's virtual environments."""
    repositories: list[Path]
    """Folders that git could take for its own, though they are not called `.git`."""
    job_folders: list[Path]
    """Subfolders that are for automations: they hold some, and no other file of those formats."""


def survey(folder: Path) -> Survey:
    found = Survey([], [], [], [], [])
    for top, folders, files in os.walk(folder):
        is_run_later = any(part in RUN_LATER for part in top[len(str(folder)) :].split("/"))
        is_run_later &= "/.claude/worktrees" not in top
        documents: list[Path] = []
        automations: list[Path] = []
        for name in (*folders, *files):
            if name == ".git":
                found.run_later.extend(repository.settings_of(Path(top)))
            elif name == "HEAD":
                found.run_later.extend(repository.settings_in(Path(top)))
                if Path(top) != folder and {"objects", "refs"} <= set(folders):
                    found.repositories.append(Path(top))
            elif name in RUN_LATER or (is_run_later and Path(top, name).is_symlink()):
                found.run_later.append(Path(top, name))
        for name in files:
            if is_env_file(name):
                path = Path(top, name)
                if os.path.isfile(path) and not repository.holds(path):  # noqa: PTH113
                    found.secrets.append(path.resolve())
            elif name == "pyvenv.cfg":
                found.environments.append(Path(top))
            elif name.lower().endswith(AUTOMATION_ENDINGS):
                automations += _automation_files(Path(top, name))
                documents += [] if name.lower().startswith("readme.") else [Path(top, name)]
        found.run_later.extend(automations)
        if automations and Path(top) != folder and set(documents) <= set(automations):
            found.job_folders.append(Path(top))
        folders[:] = [name for name in folders if name not in _NOT_THE_OWNERS]
        for path in (Path(top, name) for name in folders):
            if not (os.access(path, os.R_OK | os.X_OK) or path.is_symlink()):
                found.secrets.append(path)
    return found


def is_env_file(name: str) -> bool:
    name = name.lower()
    return (name.startswith(".env.") or name.endswith(".env")) and not name.endswith(_TEMPLATES)


def _automation_files(path: Path) -> Iterator[Path]:
    """The file if it reads like an automation, with the file that holds its prompt."""
    with suppress(OSError):
        if not path.is_file():
            return
        with path.open("rb") as file:
            text = file.read(_AUTOMATION_BYTES).replace(b"\0", b"")  # It may be UTF-16.
        if front := _FRONT_MATTER.match(text):
            is_automation = _FRONT_KEYS.search(front[1])
        else:  # A README may well hold an example.
            may_be_toml = path.suffix.lower() == ".toml" or _TOML_ID.match(text)
            is_automation = may_be_toml and _TOML_ID.search(text) and _TOML_WORK.search(text)
        if is_automation:
            yield path
            yield from (path.parent / os.fsdecode(name) for name in _PROMPT_FILE.findall(text))
