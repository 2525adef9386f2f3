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
    def config(self):
        return self.home / "config.toml"

    @property
    def first_ledger(self):
        """A copy from before any run."""
        return self.folder / "first-ledger.db"

    @property
    def backup(self):
        return self.folder / "backups/latest.db"

    @property
    def repository(self):
        return self.folder / "repository"

    @property
    def workspace(self):
        return self.folder / "workspace"

    @property
    def clock(self):
        return self.folder / "clock"

    @property
    def pipe(self):
        """In a folder of its own, which sandboxed shells may write to."""
        return self.folder / "witness/pipe"

    @property
    def log(self):
        return self.folder / "witness.jsonl"
