"""Secrets: named by environment variable, read afresh for each use, and kept out of records."""

import io
import logging
import os
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from dotenv.parser import parse_stream

from watchbill.base.home import Home
from watchbill.base.userfiles import read_text

logger = logging.getLogger(__name__)

SHORTEST_REDACTED = 6
"""A shorter value is a placeholder such as `x`, and blanking it would shred ordinary text."""

_SECRET_WORDS = ("KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "CREDENTIAL", "DSN")
_HINT_OF_A_SECRET = re.compile("KEY|TOKEN|SECRET|PASS|PW|CRED|AUTH|PIN|SALT|PRIV|COOKIE|SESSION")
_SHORTEST_REDACTED_LINE = 20
_SHORTEST_UNMISTAKABLE = 16

_WORD = r"(?![a-z]*[b-df-hj-np-tv-xz]{5})(?:[A-Z]?[a-z]{1,13}|[A-Z]{1,8})"
_DOMAIN = rf"(?:{_WORD}[.-]){{0,3}}{_WORD}\."
_HOST = rf"(?:localhost|\d{{1,3}}(?:\.\d{{1,3}}){{3}}|{_DOMAIN}(?:com|org|net|io|dev|local))"
_SETTING = re.compile(
    r"(?i:production|development|staging|testing|preview|release|default|enabled|disabled|verbose"
    r"|warning|critical|master|develop|latest|stable|nightly|public|strict|normal|always|english)"
    r"|(?:Africa|America|Asia|Atlantic|Australia|Europe|Pacific)/[A-Z][a-z]+(?:_[A-Z][a-z]+)?"
    r"|[a-z]{2,9}-(?:north|south|east|west|central){1,2}-?\d"
    rf"|(?:(?:https?://)?{_HOST}|https?://{_DOMAIN}[a-z]{{2,8}})(?::\d{{1,5}})?(?:/|/v\d)?"
    rf"|~?(?:/{_WORD})+/?"
    r"|\d{1,3}(?:\.\d{1,3}){1,2}|[1-9]0{5,}"
)
"""What is plainly no secret. Whatever is in doubt counts as one."""
_WORDS = re.compile(rf"{_WORD}(?:[/._-]{_WORD})?")
_NAME_OF_A_SETTING = re.compile(
    r"(?:.*_)?(?:MODE|ENV|ENVIRONMENT|STAGE|LEVEL|REGION|ZONE|LANG|LANGUAGE|LOCALE|FORMAT|BRANCH"
    r"|REPO|REPOSITORY|PROJECT|ORG|OWNER|TEAM|USER|USERNAME|NAME|HOST|DOMAIN|PROFILE|TYPE)"
)
"""Any other word may be a password, unless it stands under a name like these."""


class Secrets:
    """The environment and `secrets.env` at one moment.

    The file wins, because it is the only one of the two that the owner can fix under a running
    daemon.
    """

    def __init__(self, environment: Mapping[str, str], from_file: Mapping[str, str]) -> None:
        self._values = {**environment, **from_file}
        self._hidden = {name for name in environment if _sounds_secret(name)}
        self._hidden |= {name for name, value in from_file.items() if not _is_setting(name, value)}

    @classmethod
    def load(cls, home: Home) -> "Secrets":
        """As they are now. Each output is redacted, so what has not changed is not parsed again."""
        undecoded = os.environ._data  # type: ignore[attr-defined]  # The rest is 50 times slower.
        return _parsed(home.secrets_file, _text_of(home), tuple(undecoded.items()))._copy()

    def get(self, name: str) -> str | None:
        """The secret of that name, which `redact` hides from now on. Empty counts as missing."""
        self._hidden.add(name)
        return self._values.get(name, "").strip() or None

    def for_setting(self, name: str) -> str | None:
        """Like `get`, for a variable that may as well be a path or a region, which stays shown."""
        value = self._values.get(name, "").strip()
        is_path = value.startswith("/") and os.path.lexists(value)
        return value or None if is_path or _is_setting(name, value) else self.get(name)

    def hide(self, name: str, value: str) -> None:
        """Redact a secret that was found elsewhere."""
        self._values[name] = value
        self._hidden.add(name)

    def passed(self, names: Iterable[str]) -> dict[str, str]:
        """Those of the named variables that are set, for a child process."""
        return {name: self._values[name] for name in names if name in self._values}

    def redact(self, value: Any) -> Any:
        """A copy of a JSON value in which each known secret is replaced by its name."""
        return _replace(value, self._placeholders())

    def behind(self, text: str) -> dict[str, str]:
        """By each placeholder in `text`, the secret that it stands for."""
        if "[redacted " not in text:
            return {}
        return {shown: secret for secret, shown in self._placeholders() if shown in text}

    def unmistakable(self) -> dict[str, str]:
        """By name, the keys and tokens that no text holds by chance, as it might `postgres`."""
        known = {name: self._values.get(name, "").strip() for name in sorted(self._hidden)}
        return {
            name: value
            for name, value in known.items()
            if _sounds_secret(name) and len(value) >= _SHORTEST_UNMISTAKABLE
            if not value.startswith(("/", "~/"))
        }

    def for_stream(self) -> "StreamRedactor":
        return StreamRedactor(self._placeholders())

    def _copy(self) -> "Secrets":
        copy = Secrets({}, {})
        copy._values, copy._hidden = self._values.copy(), self._hidden.copy()
        return copy

    def _placeholders(self) -> list[tuple[str, str]]:
        """Each secret with what is shown in its place, longest first."""
        known = {}
        for name in sorted(self._hidden):
            secret = self._values.get(name, "").strip()
            # Files are read and searched by the line, so a key of many lines is met in parts.
            for number, line in enumerate(map(str.strip, secret.splitlines()), start=1):
                if len(line) >= _SHORTEST_REDACTED_LINE:
                    known[line] = f"[redacted {name}:{number}]"
            if len(secret) >= SHORTEST_REDACTED:
                known[secret] = f"[redacted {name}]"
        return sorted(known.items(), key=lambda item: -len(item[0]))


class StreamRedactor:
    """Redacts output as it arrives, so that no later cut can leave a part of a secret."""

    def __init__(self, placeholders: list[tuple[str, str]]) -> None:
        self._shown = {os.fsencode(secret): os.fsencode(shown) for secret, shown in placeholders}
        self._secret = re.compile(b"|".join(map(re.escape, self._shown)))
        self._held = b""

    def feed(self, data: bytes, *, is_last: bool = False) -> bytes:
        """All that is certain so far. What may be the start of a secret waits for more."""
        if not self._shown:
            return data
        data = self._held + data
        certain = len(data) if is_last else len(data) - max(map(len, self._shown)) + 1
        parts, end = [], 0
        for found in self._secret.finditer(data):
            if found.start() >= certain:
                break
            parts += [data[end : found.start()], self._shown[found[0]]]
            end = found.end()
        certain = max(certain, end)
        self._held = data[certain:]
        return b"".join([*parts, data[end:certain]])


def names_in_file(home: Home) -> set[str]:
    return set(_parse_file(home.secrets_file, _text_of(home)))


@lru_cache(maxsize=1)
def _parsed(file: Path, text: str, environment: tuple[tuple[bytes, bytes], ...]) -> Secrets:
    decoded = {os.fsdecode(name): os.fsdecode(value) for name, value in environment}
    return Secrets(decoded, _parse_file(file, text))


def _text_of(home: Home) -> str:
    return read_text(home.secrets_file) if home.secrets_file.exists() else ""


def _parse_file(file: Path, text: str) -> dict[str, str]:
    lines = list(parse_stream(io.StringIO(text)))
    for line in lines:
        if line.error or (line.key and line.value is None):
            typed = line.original.string  # It begins with any empty lines above.
            number = line.original.line + typed.count("\n") - typed.lstrip().count("\n")
            logger.warning("%s:%d is not NAME=value, so it is ignored.", file, number)
    return {line.key: line.value for line in lines if line.key and line.value}


def _sounds_secret(name: str) -> bool:
    return name.upper().rstrip("S").endswith(_SECRET_WORDS)


def _is_setting(name: str, value: str) -> bool:
    """Whether a line of `secrets.env` is ordinary by both its name and its value."""
    is_hinted = _sounds_secret(name) or _HINT_OF_A_SECRET.search(f"{name}={value}".upper())
    is_named_word = _NAME_OF_A_SETTING.fullmatch(name.upper()) and _WORDS.fullmatch(value.strip())
    return not is_hinted and bool(is_named_word or _SETTING.fullmatch(value.strip()))


def _replace(value: Any, secrets: list[tuple[str, str]]) -> Any:
    if isinstance(value, str):
        for secret, placeholder in secrets:
            value = value.replace(secret, placeholder)
        return value
    if isinstance(value, dict):
        return {_replace(key, secrets): _replace(item, secrets) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace(item, secrets) for item in value]
    return value
