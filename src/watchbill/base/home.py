"""The private folder that holds Watchbill's state."""

import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from platformdirs import user_data_path

from watchbill.base.digests import derive_id
from watchbill.base.errors import BadInput
from watchbill.base.files import PRIVATE, write_file
from watchbill.base.userfiles import user_path

SQLITE = "sqlite"


def location(database: str | None) -> str:
    """Tells ledgers apart, without repeating an address."""
    return f"postgresql {derive_id(database.strip())[:12]}" if database else SQLITE


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def find(cls, path: str | os.PathLike[str] | None = None) -> "Home":
        """The given folder, or `$WATCHBILL_HOME`, or the platform's user data folder."""
        chosen = path or os.environ.get("WATCHBILL_HOME") or user_data_path("watchbill")
        return cls(user_path(chosen).resolve())

    @cached_property
    def config_file(self) -> Path:
        return self.path / "config.toml"

    @cached_property
    def secrets_file(self) -> Path:
        return self.path / "secrets.env"

    @property
    def ledger_file(self) -> Path:
        return self.path / "ledger.db"

    @property
    def last_good_config_file(self) -> Path:
        return self.path / "config.last-good.toml"

    @cached_property
    def halt_request_file(self) -> Path:
        return self.path / "halt-requested"

    @property
    def location_file(self) -> Path:
        return self.path / "ledger-location"

    @property
    def backups(self) -> Path:
        return self.path / "backups"

    def automatic_backups(self) -> list[Path]:
        """Oldest first."""
        return sorted(self.backups.glob("automatic-*.db"))

    def rescued_ledgers(self) -> list[Path]:
        return sorted(self.path.glob("ledger-rescued-*.db"))

    def newest_copy(self) -> Path | None:
        """Of the ledger, among those that a daemon made."""
        found = [*self.automatic_backups(), *self.rescued_ledgers()]
        return max(found, key=lambda file: file.stat().st_mtime, default=None)

    def has_had_a_ledger(self) -> bool:
        """Besides `location_file`, this knows the traces that the first release left."""
        is_cut_off = self.ledger_file.exists() and not self.ledger_file.stat().st_size
        return is_cut_off or any(self.path.glob("ledger-*")) or (self.path / "console").exists()

    def last_location(self) -> str | None:
        """The `location` of the ledger that was last opened from here."""
        with suppress(OSError, ValueError):
            return self.location_file.read_text().strip() or None
        return None

    def note_location(self, database: str | None) -> None:
        if self.last_location() != location(database):
            with suppress(OSError):  # A full disk must not keep the owner from the ledger.
                write_file(self.location_file, f"{location(database)}\n", mode=PRIVATE)

    def create(self) -> None:
        """Make the folder if need be, and close it to other users."""
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self.ledger_file.exists():
                self.path.chmod(0o700)
        except OSError as error:
            raise BadInput(
                "unusable-home",
                f"Cannot use {self.path} as Watchbill's home: {error.strerror}.",
                "Set WATCHBILL_HOME to a folder of your own.",
            ) from error

    def folder(self, name: str) -> Path:
        """A private folder inside the home, made on first use."""
        self.create()
        folder = self.path / name
        folder.mkdir(mode=0o700, exist_ok=True)
        return folder
