"""Secrets: named by environment variable, read afresh for each use, and kept out of records."""

import io
import logging
import os
from collections.abc import Iterable, Mapping
from typing import Any

from dotenv.parser import parse_stream

from watchbill.base.home import Home
from watchbill.base.userfiles import read_text

logger = logging.getLogger(__name__)

SHORTEST_REDACTED = 6
"""A shorter value is a placeholder such as `x`, and blanking it would shred ordinary text."""

_SECRET_WORDS = ("KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "CREDENTIAL", "DSN")


class Secrets:
    """The environment and `secrets.env` at one moment.

    The file wins, because it is the only one of the two that the owner can mend under a running
    daemon.
    """

    def __init__(self, environment: Mapping[str, str], from_file: Mapping[str, str]) -> None:
        self._values = {**environment, **from_file}
        self._hidden = {name for name in environment if _sounds_secret(name)} | set(from_file)

    @classmethod
    def load(cls, home: Home) -> "Secrets":
        return cls(os.environ, _read_file(home))

    def get(self, name: str) -> str | None:
        """The secret of that name, which `redact` hides from now on. Empty counts as missing."""
        self._hidden.add(name)
        return self._values.get(name, "").strip() or None

    def passed(self, names: Iterable[str]) -> dict[str, str]:
        """Those of the named variables that are set, for a child process."""
        return {name: self._values[name] for name in names if name in self._values}

    def redact(self, value: Any) -> Any:
        """A copy of a JSON value in which each known secret is replaced by its name."""
        known = {self._values.get(name, "").strip(): name for name in self._hidden}
        longest_first = sorted(known.items(), key=lambda item: -len(item[0]))
        return _replace(
            value, [item for item in longest_first if len(item[0]) >= SHORTEST_REDACTED]
        )


def names_in_file(home: Home) -> set[str]:
    return set(_read_file(home))


def _read_file(home: Home) -> dict[str, str]:
    text = read_text(home.secrets_file) if home.secrets_file.exists() else ""
    lines = list(parse_stream(io.StringIO(text)))
    for line in lines:
        if line.error or (line.key and line.value is None):
            typed = line.original.string  # It begins with any empty lines above.
            number = line.original.line + typed.count("\n") - typed.lstrip().count("\n")
            logger.warning("%s:%d is not NAME=value, so it is ignored.", home.secrets_file, number)
    return {line.key: line.value for line in lines if line.key and line.value}


def _sounds_secret(name: str) -> bool:
    return name.upper().rstrip("S").endswith(_SECRET_WORDS)


def _replace(value: Any, secrets: list[tuple[str, str]]) -> Any:
    if isinstance(value, str):
        for secret, name in secrets:
            value = value.replace(secret, f"[redacted {name}]")
        return value
    if isinstance(value, dict):
        return {_replace(key, secrets): _replace(item, secrets) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace(item, secrets) for item in value]
    return value
