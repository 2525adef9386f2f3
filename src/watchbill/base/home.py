"""The private folder that holds Watchbill's state."""

import os
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_data_path

from watchbill.base.errors import BadInput
from watchbill.base.userfiles import user_path


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def find(cls, path: str | os.PathLike[str] | None = None) -> "Home":
        """The given folder, or `$WATCHBILL_HOME`, or the platform's user data folder."""
        chosen = path or os.environ.get("WATCHBILL_HOME") or user_data_path("watchbill")
        return cls(user_path(chosen).resolve())

    @property
    def config_file(self) -> Path:
        return self.path / "config.toml"

    @property
    def secrets_file(self) -> Path:
        return self.path / "secrets.env"

    @property
    def ledger_file(self) -> Path:
        return self.path / "ledger.db"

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
