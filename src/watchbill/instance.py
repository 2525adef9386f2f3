"""One open home: its configuration, ledger and clock. Every feature works from an instance."""

import os
from dataclasses import dataclass

from watchbill.base.clock import Clock
from watchbill.base.home import Home
from watchbill.base.secrets import Secrets
from watchbill.config import LiveConfig
from watchbill.ledger import Ledger
from watchbill.ledger.migrate import migrate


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
    ) -> "Instance":
        """Open a home, creating or upgrading its ledger. See `LiveConfig` for `forgiving`."""
        home = Home.find(path)
        home.create()
        config = LiveConfig(home, forgiving=forgiving)
        settings = config.latest()
        where = settings.database or home.ledger_file
        ledger = Ledger(where, lock_timeout=settings.scheduler.lock_timeout, clock=clock)
        try:
            migrate(ledger)
        except BaseException:
            ledger.close()
            raise
        return cls(home, config, ledger, clock or Clock())

    def secrets(self) -> Secrets:
        return load_secrets(self.home, self.config)

    def close(self) -> None:
        self.ledger.close()


def load_secrets(home: Home, config: LiveConfig) -> Secrets:
    """The secrets as they are now, with all that the configuration names marked as hidden."""
    secrets = Secrets.load(home)
    for name in config.latest().secret_names():
        secrets.get(name)
    return secrets
