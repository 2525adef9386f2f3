"""The owner's `config.toml`. Every key has a default, so the file is optional."""

import logging
import os
import re
from collections.abc import Iterator
from typing import Self

from pydantic import Field, field_validator, model_validator

from watchbill.base.errors import BadInput, suggest
from watchbill.base.home import Home
from watchbill.base.records import Form, Name, key_error
from watchbill.base.userfiles import Source, read_toml
from watchbill.config.agents import Preset, Provider
from watchbill.config.automations import Heartbeat, Proposals, built_in_budgets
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
    database: str | None = None
    temporal: Temporal | None = None
    allow_unbudgeted: bool = False
    approvals_to: Name | None = None
    dead_man_url: WebAddress | None = None
    public_url: PublicUrl | None = None
    web: Web = Field(default_factory=Web)
    providers: dict[Name, Provider] = {}
    presets: dict[Name, Preset] = {}
    sandbox: SandboxChoice = Field(default_factory=Allowed)
    scheduler: Scheduler = Field(default_factory=Scheduler)
    rules: tuple[Rule, ...] = ()
    budgets: dict[Name, Budget] = Field(default_factory=built_in_budgets)
    channels: dict[Name, Channel] = {}
    proposals: Proposals = Field(default_factory=Proposals)
    heartbeat: Heartbeat | None = None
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
        if self.temporal:
            names.append(self.temporal.api_key_env)
        return filter(None, names)


def load_config(home: Home) -> Config:
    path = home.config_file
    data, source = read_toml(path) if path.exists() else ({}, Source(str(path)))
    config = source.validate(Config, data)
    if model := os.environ.get("WATCHBILL_MODEL", "").strip():
        return config.model_copy(update={"default_model": model})
    return config


def _names_a_database(home: Home) -> bool:
    saved = home.config_file.read_bytes().replace(b"\0", b"")  # It may be broken by being UTF-16.
    return bool(re.search(rb"(?im)^[^#\n]*database\W*=", saved))


class LiveConfig:
    """The configuration for a long-lived process: it is read again whenever the file changes."""

    def __init__(self, home: Home, *, forgiving: bool = False) -> None:
        """When `forgiving`, defaults stand in for a broken file, unless it may name a database."""
        self._home = home
        self._stamp = self._file_stamp()
        try:
            self._config = load_config(home)
        except BadInput as error:
            if not forgiving or error.code == "unreadable-file" or _names_a_database(home):
                raise
            self._config = Config()

    def load(self) -> Config:
        """The file as it is now, for an act of the owner's. A broken file raises."""
        return load_config(self._home)

    def latest(self) -> Config:
        """The newest version that could be read, so that a half-saved edit stops no daemon."""
        stamp = self._file_stamp()
        if stamp != self._stamp:
            try:
                self._config = self.load()
            except BadInput as error:
                logger.warning("Keeping the last good configuration. %s", error.message)
            self._stamp = stamp
        return self._config

    def _file_stamp(self) -> tuple[int, int, int] | None:
        try:
            status = self._home.config_file.stat()
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns, status.st_size
