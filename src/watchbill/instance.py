"""One open home: its configuration, ledger and clock. Every feature works from an instance."""

import os
import shlex
from dataclasses import dataclass

from watchbill.base.clock import Clock
from watchbill.base.errors import Refused
from watchbill.base.home import Home
from watchbill.base.secrets import Secrets
from watchbill.config import LiveConfig
from watchbill.ledger import Ledger
from watchbill.ledger.migrate import migrate

NO_LEDGER_YET = "no-ledger-yet"


@dataclass(frozen=True)
class Instance:
    home: Home
    config: LiveConfig
    ledger: Ledger
    clock: Clock

    @classmethod
    def open(
        cls,
        path: str | os.PathLike[str] | None = None,
        clock: Clock | None = None,
        *,
        forgiving: bool = False,
        create: bool = True,
    ) -> "Instance":
        """Open a home, and upgrade its ledger. Only a home that never had one gets a new one.

        See `LiveConfig` for `forgiving`.
        """
        home = Home.find(path)
        home.create()
        config = LiveConfig(home, forgiving=forgiving)
        settings = config.latest()
        if_empty = _why_not_to_create(home, settings.database, wanted=create)
        if if_empty and not (settings.database or _has_sqlite_ledger(home)):
            raise if_empty
        where = settings.database or home.ledger_file
        ledger = Ledger(where, lock_timeout=settings.scheduler.lock_timeout, clock=clock)
        try:
            migrate(ledger, if_empty=if_empty)
        except BaseException:
            ledger.close()
            raise
        home.note_location(settings.database)
        return cls(home, config, ledger, clock or Clock())

    def secrets(self) -> Secrets:
        return load_secrets(self.home, self.config)

    def close(self) -> None:
        self.ledger.close()


def how_to_restore(home: Home) -> str:
    newest = home.newest_copy() or "FILE"
    return f"Go back to a backup: watchbill restore {shlex.quote(str(newest))}"


def _has_sqlite_ledger(home: Home) -> bool:
    return home.ledger_file.exists() and home.ledger_file.stat().st_size > 0


def _why_not_to_create(home: Home, database: str | None, *, wanted: bool) -> Refused | None:
    is_moving = database and _has_sqlite_ledger(home)  # `move-ledger` fills the new one.
    if is_moving or not home.has_had_a_ledger():
        return None if wanted else Refused(NO_LEDGER_YET, "This home has no ledger yet.", "")
    where = "the database that config.toml names" if database else home.ledger_file
    return Refused(
        "ledger-missing",
        f"This home has been used, but its ledger is missing or empty: {where}.",
        f"{how_to_restore(home)}\nIf the ledger is elsewhere, put it back, or correct database in"
        f" config.toml. To start again with nothing, move {home.path} aside.",
    )


def load_secrets(home: Home, config: LiveConfig) -> Secrets:
    """The secrets as they are now, with all that the configuration names marked as hidden."""
    secrets = Secrets.load(home)
    for name in config.latest().secret_names():
        secrets.get(name)
    return secrets
