"""Where one campaign keeps its files."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Site:
    folder: Path

    @property
    def disk(self):
        """The only part that is ever full."""
        return self.folder / "disk"

    @property
    def home(self):
        return self.disk / "home"

    @property
    def ledger(self):
        return self.home / "ledger.db"

    @property
    def workspace(self):
        return self.folder / "workspace"

    @property
    def clock(self):
        return self.folder / "clock"

    @property
    def pipe(self):
        return self.folder / "witness.pipe"

    @property
    def log(self):
        return self.folder / "witness.jsonl"
