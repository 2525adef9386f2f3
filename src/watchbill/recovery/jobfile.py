"""Writing a job's table in `config.toml`, and leaving the rest as the owner wrote it."""

import tomllib
from collections.abc import Mapping, MutableMapping
from typing import Any

from watchbill.base.errors import BadInput
from watchbill.base.files import PRIVATE, write_file
from watchbill.base.home import Home
from watchbill.base.userfiles import Source, read_text
from watchbill.config import Config


def edited(home: Home, name: str, values: Mapping[str, object]) -> tuple[str, Config]:
    """The file's text with these keys of one job set, and the configuration that it then gives."""
    import tomlkit.items

    path = home.config_file
    document = tomlkit.parse(read_text(path) if path.exists() else "")
    jobs = document.setdefault(_as_spelt(document, "recovery"), tomlkit.table(is_super_table=True))
    is_inline = isinstance(jobs, tomlkit.items.InlineTable)
    job = jobs.setdefault(name, tomlkit.inline_table() if is_inline else tomlkit.table())
    for key, value in values.items():
        if isinstance(value, Mapping):
            inline = tomlkit.inline_table()
            inline.update(value)
            value = inline
        job[_as_spelt(job, key)] = value
    text = tomlkit.dumps(document)
    return text, Source("recovery").validate(Config, tomllib.loads(text))


def save(home: Home, text: str) -> None:
    """Replace the file in one move, so that a daemon never reads half of it."""
    path = home.config_file.resolve()
    try:
        write_file(path, text, mode=PRIVATE)
    except OSError as error:
        message = f"Cannot write {path}: {error.strerror}."
        raise BadInput("unwritable-file", message, "Check its folder's permissions.") from error


def _as_spelt(table: MutableMapping[str, Any], key: str) -> str:
    return next((each for each in table if each.strip().lower().replace("-", "_") == key), key)
