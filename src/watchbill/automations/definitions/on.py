"""The `[on]` table: the events that start an automation."""

import re
from datetime import timedelta
from fnmatch import fnmatchcase
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from watchbill.base.durations import Duration, format_duration
from watchbill.base.records import Choice, Form, Name, VariableName, key_error

POLL_EVERY = timedelta(minutes=1)


class Sender(Choice):
    GITHUB = "github"
    GITLAB = "gitlab"
    GITEA = "gitea"
    SLACK = "slack"
    STANDARD = "standard"

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        typed = str(value).strip().lower()
        return super()._missing_(typed.removesuffix("s").removesuffix("webhook").rstrip("-_ "))


def _filled(text: str) -> str:
    if not text.strip() or "\0" in text:
        raise ValueError("This is empty, or holds a NUL character. Write something, or remove it.")
    return text.strip()


def _check_event(text: str) -> str:
    if "," in text:
        raise ValueError('Give each event as an item of its own: ["push", "issues.opened"].')
    return _filled(text).lower()


def _check_glob(text: str) -> str:
    pattern = _filled(text)
    if "\\" in pattern or "\n" in pattern:
        raise ValueError("Separate folders with /, and give each pattern as an item of its own.")
    if "{" in pattern and "," in pattern:
        raise ValueError('Braces are not expanded. List each pattern: ["*.csv", "*.tsv"].')
    if re.match(r"!?\$[A-Z{]", pattern):
        raise ValueError("Variables are not expanded. Write the path out, with ~ for your home.")
    return pattern


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


_OneOrMore = BeforeValidator(_as_list)
_Event = Annotated[str, Field(max_length=200), AfterValidator(_check_event)]
_Glob = Annotated[str, Field(max_length=1000), AfterValidator(_check_glob)]


class Webhook(Form):
    kind: Sender
    secret_env: VariableName
    events: Annotated[tuple[_Event, ...], _OneOrMore] = Field((), max_length=200)
    """With none, every event counts."""

    def wants(self, name: str) -> bool:
        """`issues` takes in `issues.opened`."""
        return not self.events or any(
            fnmatchcase(f"{name.lower()}.", f"{wanted}.*") for wanted in self.events
        )


class On(Form):
    webhook: Webhook | None = None
    """Run for each signed request. A table of `kind` (`github`, `gitlab`, `gitea`, `slack` or
    `standard`), `secret_env`, and optionally the `events` that count."""
    poll: Annotated[str, Field(max_length=200_000), AfterValidator(_filled)] | None = None
    """A shell command that prints JSON objects. Run for each new `id`."""
    poll_every: Duration | None = None
    """Default: a minute."""
    poll_env: Annotated[tuple[VariableName, ...], _OneOrMore] = Field((), max_length=200)
    """Variables that only the poll gets."""
    files: Annotated[tuple[_Glob, ...], _OneOrMore] = Field((), max_length=200)
    """Run when a matching file appears or changes. Shell patterns, with `**`, `~` and `!`."""
    after: Annotated[tuple[Name, ...], _OneOrMore] = Field((), max_length=200)
    """Run when any of these automations has succeeded, unless it had nothing to do."""

    @property
    def poll_interval(self) -> timedelta:
        return self.poll_every or POLL_EVERY

    @classmethod
    def hint_for(cls, unknown_key: str) -> str:
        if unknown_key in Webhook.model_fields:
            return "It belongs in webhook = { ... }."
        return super().hint_for(unknown_key)

    @model_validator(mode="after")
    def _names_an_event(self) -> Self:
        for key in ("poll_every", "poll_env"):
            if getattr(self, key) and not self.poll:
                raise key_error(key, "This is for the poll command. Add poll.")
        if self.poll_interval < timedelta(seconds=1):
            raise key_error("poll_every", "Give at least 1s.")
        if self.files and all(pattern.startswith("!") for pattern in self.files):
            raise key_error("files", "These only leave files out. Add a pattern without !.")
        if not (self.webhook or self.poll or self.files or self.after):
            raise ValueError("Say what starts it, with any of: webhook, poll, files, after.")
        return self

    def in_words(self) -> list[str]:
        said = []
        if hook := self.webhook:
            said.append(f"On a {hook.kind} webhook ({', '.join(hook.events) or 'any event'})")
        if self.poll:
            every = format_duration(self.poll_interval)
            said.append(f"For each new id from `{self.poll}`, run every {every}")
        if self.files:
            said.append(f"When a file appears or changes: {', '.join(self.files)}")
        if self.after:
            said.append(f"After each success of {' or '.join(self.after)}")
        return said
