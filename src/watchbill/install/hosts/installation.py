"""What the owner installed where. The home keeps a receipt of each, so `doctor` need not search."""

import os
from enum import StrEnum
from pathlib import Path

from watchbill.base.digests import digest_bytes
from watchbill.base.home import Home
from watchbill.base.records import Record

RECEIPTS = "plugins"


class HostName(StrEnum):
    DSH = "dsh"
    CLAUDE_CODE = "claude-code"
    CODEX = "codex"


class Installation(Record):
    home: Path
    host: HostName
    settings: Path
    """The host's own folder, such as ~/.codex."""
    program: str | None = None
    """The host's program, if the owner named it. Otherwise it is looked for on PATH each time."""
    families: tuple[str, ...] = ()
    """None of them means all."""
    preset: str = "default"
    packages: tuple[str, ...] = ()

    @property
    def receipt(self) -> Path:
        place = digest_bytes(os.fsencode(self.settings))[:8]
        return self.home / RECEIPTS / f"{self.host}-{place}.json"

    def offers(self, family: str) -> bool:
        return family in self.families or not self.families


def read_receipt(path: Path) -> Installation | None:
    """None for one that is missing or damaged. Installing again writes it anew."""
    try:
        return Installation.model_validate_json(path.read_bytes())
    except (OSError, ValueError):
        return None


def receipts(home: Home) -> list[Path]:
    return sorted((home.path / RECEIPTS).glob("*.json"))
