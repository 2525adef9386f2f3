"""Installed packages: finding and verifying them, and recording what is known of each here."""

from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import entry_points
from pathlib import Path
from typing import TypeVar

from watchbill.base.digests import digest, digest_bytes
from watchbill.base.errors import BadInput, suggest
from watchbill.base.files import write_files
from watchbill.base.home import Home
from watchbill.base.records import Record
from watchbill.workflows.programs.frozen import Frozen, json_bytes, refusing_damage

ENTRY_POINTS = "watchbill.workflows"
BUILD = "build.json"

_FACTS = "packages"


class Build(Record):
    """All that a wheel holds but this record. It has no time, and nothing of any trial."""

    draft_ref: str
    files: dict[str, str]
    """The hash of each file in the package's folder."""
    metadata_hash: str

    @property
    def hash(self) -> str:
        return digest(self.model_dump())

    @property
    def stored(self) -> bytes:
        return json_bytes({"build_hash": self.hash, **self.model_dump()})


@dataclass(frozen=True)
class Installed:
    folder: Path
    build: Build
    frozen: Frozen

    @classmethod
    def read(cls, folder: Path) -> "Installed":
        remedy = "Install the package again."
        with refusing_damage(folder, remedy):
            stored = (folder / BUILD).read_bytes()
            build = Build.model_validate_json(stored, extra="ignore")
            found = {name: digest_bytes((folder / name).read_bytes()) for name in build.files}
            if found != build.files or build.stored != stored:
                raise ValueError
        return cls(folder, build, Frozen.read(folder, build.draft_ref, remedy))


def installed_folders() -> dict[str, Path]:
    """By workflow id. Nothing is imported."""
    return {
        entry.name: Path(str(entry.dist.locate_file(entry.module)))
        for entry in entry_points(group=ENTRY_POINTS)
        if entry.dist
    }


def find(name: str) -> Installed:
    folders = installed_folders()
    if name not in folders:
        message = f"No package of the workflow {name[:100]!r} is installed."
        remedy = f"Install its wheel in Watchbill's environment. {suggest(name, folders)}"
        raise BadInput("unknown-workflow", message, remedy)
    return Installed.read(folders[name])


class Installation(Record):
    """When a build was first seen installed."""

    at: datetime


class Verification(Record):
    """The first run of an installed build that succeeded."""

    at: datetime
    run_id: str


FactT = TypeVar("FactT", Installation, Verification)


class Facts:
    """What this home knows of one build. Packaging it establishes neither fact."""

    def __init__(self, home: Home, build_hash: str, folder: Path | None = None) -> None:
        """`folder` is for a build that keeps them itself, outside the home."""
        self._home = home
        self._folder = folder or home.path / _FACTS / build_hash

    def note(self, fact: Installation | Verification) -> None:
        if not self._file(type(fact)).exists():
            self._home.folder(_FACTS)
            write_files(self._folder, {self._file(type(fact)).name: fact.model_dump_json()})

    @property
    def installed(self) -> Installation | None:
        return self._read(Installation)

    @property
    def verified(self) -> Verification | None:
        return self._read(Verification)

    def _read(self, kind: type[FactT]) -> FactT | None:
        try:
            return kind.model_validate_json(self._file(kind).read_bytes())
        except (OSError, ValueError):
            return None

    def _file(self, kind: type) -> Path:
        return self._folder / f"{kind.__name__.lower()}.json"
