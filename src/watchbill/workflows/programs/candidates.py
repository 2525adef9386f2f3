"""The store of candidates: a folder for each, named by its hash and never changed."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from watchbill.base.errors import Refused
from watchbill.base.files import write_files
from watchbill.base.home import Home
from watchbill.base.prefixes import by_prefix
from watchbill.workflows.programs.frozen import Frozen, Target
from watchbill.workflows.results.store import refusing_failed_writes

_CANDIDATES = "candidates"


def save(home: Home, frozen: Frozen) -> None:
    """Store a candidate whole or not at all. A sound copy is left alone, and a bad one replaced."""
    target = folder_of(home, frozen.hash)
    if target.exists():
        with suppress(Refused):
            _read(home, frozen.hash)
            return
        shutil.rmtree(target, ignore_errors=True)
    with refusing_failed_writes():
        draft = Path(tempfile.mkdtemp(dir=home.folder(_CANDIDATES), prefix="."))
        try:
            write_files(draft, frozen.stored_files)
            draft.rename(target)
        except OSError:
            if not target.exists():
                raise
            _read(home, frozen.hash)  # Another process has just stored the same bytes.
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def find(home: Home, prefix: str, target: Target | None = None) -> Frozen:
    """The candidate whose hash starts with `prefix`, verified."""
    typed = prefix.strip().lower().removeprefix("candidate:")
    remedy = "`watchbill forge validate SPEC` makes one, and prints its reference."
    found = _read(
        home, by_prefix(typed, stored(home), "candidate", remedy, code="unknown-candidate")
    )
    if target not in (None, found.target):
        message = f"Candidate {found.hash[:12]} is for the target {found.target}, not {target}."
        raise Refused("other-target", message, f"Give its spec's file with --target {target}.")
    return found


def stored(home: Home) -> list[str]:
    return [folder.name for folder in (home.path / _CANDIDATES).glob("[0-9a-f]*")]


def folder_of(home: Home, draft_hash: str) -> Path:
    return home.path / _CANDIDATES / draft_hash


def _read(home: Home, draft_hash: str) -> Frozen:
    remedy = "Validate its spec again, which restores them."
    return Frozen.read(folder_of(home, draft_hash), draft_hash, remedy)
