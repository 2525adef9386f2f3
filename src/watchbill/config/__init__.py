"""The owner's `config.toml`. Every key has a default, so the file is optional."""

import logging
import os
import re
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from watchbill.base.errors import BadInput, suggest
from watchbill.base.files import PRIVATE, write_file
from watchbill.base.home import SQLITE, Home
from watchbill.base.records import Form, Name, key_error
from watchbill.base.userfiles import Source, read_toml, user_path
from watchbill.config.agents import Preset, Provider
from watchbill.config.automations import Heartbeat, Proposals, built_in_budgets
from watchbill.config.backups import Backups, Retention
from watchbill.config.code_hosts import CodeHostSettings
from watchbill.config.delivery import INBOX, Channel, WebAddress
from watchbill.config.fleet import Temporal
from watchbill.config.goals import Goals
from watchbill.config.policy import Budget, Rule
from watchbill.config.recovery import RecoveryJobs
from watchbill.config.runbooks import Runbooks
from watchbill.config.sandbox import Allowed, SandboxChoice
from watchbill.config.scheduler import Scheduler
from watchbill.config.web import PublicUrl, Web

logger = logging.getLogger(__name__)


class Config(Form):
    default_model: str | None = None
    """`PROVIDER:MODEL`. `$WATCHBILL_MODEL` overrides it."""
    database: str | None = None
    """A PostgreSQL address, in place of SQLite."""
    temporal: Temporal | None = None
    allow_unbudgeted: bool = False
    """Let `apply` take an automation that has no budget."""
    approvals_to: Name | None = None
    """The channel for incidents and proposals. They always reach the inbox too."""
    dead_man_url: WebAddress | None = None
    """An outside monitor's address, which a working daemon pings each minute."""
    public_url: PublicUrl | None = None
    """The console's scheme and host behind your proxy or VPN."""
    web: Web = Field(default_factory=Web)
    providers: dict[Name, Provider] = {}
    presets: dict[Name, Preset] = {}
    sandbox: SandboxChoice = Field(default_factory=Allowed)
    """A table as in an automation, or `"off"`. For driven runbooks, and jobs that have none."""
    scheduler: Scheduler = Field(default_factory=Scheduler)
    rules: tuple[Rule, ...] = ()
    budgets: dict[Name, Budget] = Field(default_factory=built_in_budgets)
    channels: dict[Name, Channel] = {}
    code_hosts: dict[str, CodeHostSettings] = {}
    proposals: Proposals = Field(default_factory=Proposals)
    heartbeat: Heartbeat | None = None
    backups: Backups = Field(default_factory=Backups)
    prune_after: Retention | None = None
    """Have the daemon prune what is older than this, such as `"90d"`."""
    goals: Goals = Field(default_factory=Goals)
    recovery: RecoveryJobs = {}
    runbooks: Runbooks = Field(default_factory=Runbooks)

    @field_validator("budgets")
    @classmethod
    def _keep_built_in_budgets(cls, budgets: dict[str, Budget]) -> dict[str, Budget]:
        return built_in_budgets() | budgets

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        if INBOX in self.channels:
            raise key_error("channels.inbox", "The inbox is built in. Choose another name.")
        channels = [INBOX, *self.channels]
        references = [
            ("approvals_to", self.approvals_to, channels),
            ("proposals.deliver_to", self.proposals.deliver_to, channels),
            ("runbooks.deliver_to", self.runbooks.deliver_to, channels),
            ("proposals.budget", self.proposals.budget, list(self.budgets)),
        ]
        for key, name, known in references:
            if name is not None and name not in known:
                raise key_error(key, f"{name!r} is not defined. {suggest(name, known)}")
        return self

    def secret_names(self) -> Iterator[str]:
        """The environment variables that this configuration names as secrets."""
        names = [provider.api_key_env for provider in self.providers.values()]
        for channel in self.channels.values():
            names += [channel.secret_env, channel.apprise_env]
        names += [host.token_env for host in self.code_hosts.values()]
        if self.temporal:
            names.append(self.temporal.api_key_env)
        return filter(None, names)


def load_config(home: Home) -> Config:
    """The file as it is now, of which a copy is kept for the day when it is broken.

    Settings never lapse by accident: a file that had some, and is now empty or gone, is broken.
    """
    file, copy = home.config_file, home.last_good_config_file
    data, source = _read(file)
    if not source.text.strip() and _read(copy)[0]:
        raise BadInput(
            "config-empty",
            f"{file} is {'empty' if file.exists() else 'missing'}, and it had settings.",
            f"Copy {copy} back. To have no settings, leave a line with just # in the file.",
        )
    config = _validate(home, data, source)
    if config.database is None and home.last_location() not in (None, SQLITE):
        raise BadInput(
            "database-missing",
            f"This home's ledger is in PostgreSQL, but {file} names no database.",
            f"Put the line database = ... back; {copy.name} may have it. To leave PostgreSQL,"
            f" delete {home.location_file} and use `watchbill restore`.",
        )
    with suppress(OSError):  # A full disk must not make the configuration unreadable.
        saved = source.text.encode()
        if saved.strip() and not (copy.exists() and copy.read_bytes() == saved):
            write_file(copy, saved, mode=PRIVATE)
    return config


def _read(path: Path) -> tuple[dict[str, Any], Source]:
    return read_toml(path) if path.exists() else ({}, Source(str(path)))


def _validate(home: Home, data: dict[str, Any], source: Source) -> Config:
    config = source.validate(Config, data)
    config = config.but(presets={name: _placed(p, home) for name, p in config.presets.items()})
    if model := os.environ.get("WATCHBILL_MODEL", "").strip():
        return config.model_copy(update={"default_model": model})
    return config


def _placed(preset: Preset, home: Home) -> Preset:
    paths = (home.path / "skills" / user_path(skill.strip()) for skill in preset.skills)
    return preset.but(skills=tuple(map(str, paths))) if preset.skills else preset


def _last_good(home: Home, error: BadInput) -> Config:
    """What stands in for a broken file, unless that leaves it unknown where the ledger is."""
    config = _validate(home, *_read(home.last_good_config_file))
    last = home.last_location()
    is_unsure = config.database is None and last != SQLITE
    if is_unsure and (last or error.code == "unreadable-file" or _names_a_database(home)):
        raise error
    logger.warning("Using the last good configuration. %s", error.message)
    return config


def _names_a_database(home: Home) -> bool:
    saved = home.config_file.read_bytes() if home.config_file.exists() else b""
    # It may be broken by being UTF-16.
    return bool(re.search(rb"(?im)^[^#\n]*database\W*=", saved.replace(b"\0", b"")))


class Change(NamedTuple):
    config: Config
    keys: tuple[str, ...]
    """Those at the top of the file whose values differ from before."""


class LiveConfig:
    """The configuration for a long-lived process: it is read again whenever the file changes."""

    def __init__(self, home: Home, *, forgiving: bool = False) -> None:
        """When `forgiving`, the last good version stands in for a file that is broken already."""
        self._unaudited: deque[Change] = deque(maxlen=100)
        self._home = home
        self._reading = threading.Lock()
        self._stamp = self._file_stamp()
        try:
            self._config = load_config(home)
        except BadInput as error:
            if not forgiving:
                raise
            self._config = _last_good(home, error)

    def load(self) -> Config:
        """The file as it is now, for an act of the owner's. A broken file raises."""
        return load_config(self._home)

    def latest(self) -> Config:
        """The newest version that could be read, so that a half-saved edit stops no daemon."""
        with self._reading:
            stamp = self._file_stamp()
            if stamp != self._stamp:
                try:
                    self._take(self.load())
                except BadInput as error:
                    logger.warning("Keeping the last good configuration. %s", error)
                self._stamp = stamp
            return self._config

    def unaudited(self) -> list[Change]:
        """The changes that were taken and that no tick has recorded yet, oldest first."""
        with self._reading:
            return list(self._unaudited)

    def note_audited(self, changes: Iterable[Change]) -> None:
        for change in changes:
            with self._reading, suppress(ValueError):
                self._unaudited.remove(change)

    def _take(self, config: Config) -> None:
        if keys := tuple(key for key, value in config if value != getattr(self._config, key)):
            logger.info("config.toml has changed: %s.", ", ".join(keys))
            self._unaudited.append(Change(config, keys))
        self._config = config

    def _file_stamp(self) -> tuple[int, int, int] | None:
        try:
            status = self._home.config_file.stat()
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns, status.st_size
