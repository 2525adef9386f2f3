"""Automations as they are written down: Markdown with front matter, TOML, or a dict."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from watchbill.base.errors import BadInput
from watchbill.base.records import tidy_key
from watchbill.base.userfiles import Source, parse_toml, read_text, user_path
from watchbill.base.yamltext import parse_yaml

MARKDOWN = (".md", ".markdown")
SUFFIXES = (".toml", *MARKDOWN)

_OPENING = re.compile(r"\s*---+[^\S\n]*\n")
_CLOSING = re.compile(r"^(?:---+|\.\.\.)[^\S\n]*$", re.MULTILINE)
_BARE_CRON = re.compile(r"(?im)^( *(?:schedule|cron) *: +)([*@][^\n'#]*(?:#\d[^\n'#]*)*)")
"""YAML would take its first sign for an alias, or refuse it."""
_BARE_HOME = re.compile(r"(?im)^( *workspace *: +)(~)(?= *$| +#)")
"""YAML would take it for no value."""
_COMMANDS = ("command", "context", "setup", "verify", "poll")
_COMMENTS_ONLY = re.compile(r"(?:\s*<!--.*?-->)*+\s*", re.DOTALL)
_TELLING_KEY = re.compile(
    r"(?im)^\W*(prompt|prompt.file|command|workflow|routine|message|schedule|on|budget|context"
    r"|tools|verify|isolate)[\"' ]*[=:\]]"
)


@dataclass(frozen=True)
class Text:
    """What a file would hold, for an automation that has none."""

    text: str
    folder: Path
    name: str
    """It stands for the file's name: in errors, and as the default id."""


Written = Mapping[str, Any] | Text | str | os.PathLike[str]
"""An automation as a dict, as text, or as the path of its file."""


@dataclass(frozen=True)
class Parsed:
    """An automation's keys, which are not yet checked."""

    keys: dict[str, Any]
    source: Source
    folder: Path
    """What its relative paths start from."""
    file: Path | None = None

    def get(self, key: str) -> Any:
        return next((value for typed, value in self.keys.items() if tidy_key(typed) == key), None)


def parse(written: Written) -> Parsed:
    if isinstance(written, Mapping):
        source = Source(f"automation {str(written.get('id', ''))[:64]!r}")
        return Parsed(dict(written), source, Path.cwd())
    if isinstance(written, Text):
        text = written.text.removeprefix("\ufeff").replace("\r\n", "\n")
        return Parsed(*_parse_text(text, written.name), written.folder)
    path = user_path(written)
    keys, source = _parse_text(read_text(path), str(path))
    return Parsed(keys, source, path.absolute().parent, path.parent.resolve() / path.name)


def as_prompt(prose: str) -> str:
    """Editors add and remove spaces at the ends of lines, which must not count as a change."""
    return "\n".join(map(str.rstrip, prose.split("\n")))


def in_folder(folder: Path, known: Collection[Path]) -> Iterator[Path]:
    """The automations directly in it. A `known` file counts whatever it has come to hold."""
    real = folder.resolve()
    for path in sorted(folder.iterdir()):
        is_candidate = path.suffix.lower() in SUFFIXES and not path.name.startswith(".")
        if path.is_file() and (
            real / path.name in known or (is_candidate and _is_automation(path))
        ):
            yield path


def _is_automation(path: Path) -> bool:
    """As opposed to a README, a prompt or pyproject.toml. It need not be a valid one."""
    try:
        text = read_text(path)
    except BadInput as error:
        return error.code != "file-too-large"  # Its owner is then told why it cannot be read.
    if opening := _OPENING.match(text):
        return bool(_TELLING_KEY.search(_CLOSING.split(text[opening.end() :], 1)[0]))
    above_tables = re.split(r"(?m)^\s*\[[\w.\"-]+\]", text, maxsplit=1)[0]
    is_toml = path.suffix.lower() not in MARKDOWN
    return is_toml and bool(_TELLING_KEY.search(above_tables) or re.match(r"(?i)\s*id *=", text))


def _parse_text(text: str, name: str) -> tuple[dict[str, Any], Source]:
    """The content decides the format, so `show --file` may be saved under either kind of name."""
    if opening := _OPENING.match(text):
        return _parse_markdown(text, opening.end(), name)
    if name.lower().endswith(MARKDOWN) and not re.match(r"id = ", text):
        remedy = "Begin it with a line of ---, then keys such as `schedule: daily`, then --- again."
        raise BadInput("no-front-matter", f"{name} has no front matter.", remedy)
    return parse_toml(text, name)


def _parse_markdown(text: str, start: int, name: str) -> tuple[dict[str, Any], Source]:
    closing = _CLOSING.search(text, start)
    if closing is None:
        message = f"The front matter of {name} has no end."
        raise BadInput(
            "invalid-file", message, "Put a line of --- between its keys and the prompt."
        )
    front = "\n" * text.count("\n", 0, start) + text[start : closing.start()]
    for bare in (_BARE_CRON, _BARE_HOME):
        front = bare.sub(r"\1'\2'", front)
    found = parse_yaml(front, name) or {}
    if not isinstance(found, dict):
        message = f"The front matter of {name} is not a list of keys."
        raise BadInput("invalid-file", message, "Write each on a line, as in `schedule: daily`.")
    source = Source(name, front, is_yaml=True)
    _require_commands_whole(yaml.compose(front, yaml.SafeLoader), source)
    keys = {key: value for key, value in found.items() if value is not None}
    given = set(map(tidy_key, keys))
    if "id" not in given:
        keys["id"] = re.sub(r"[^\w.-]+", "-", Path(name).stem).strip(".-")
    body = text[closing.end() :]
    if _COMMENTS_ONLY.fullmatch(body):
        return keys, source
    if other := sorted(given & {"prompt", "prompt_file", "command", "message"}):
        remedy = "Remove one. To give a command's output to the model, name it in context."
        both = BadInput("invalid-input", "The text below the keys is a prompt already.", remedy)
        raise source.blame(other[:1], both)
    return keys | {"prompt": as_prompt(body)}, source


def _require_commands_whole(table: yaml.Node | None, source: Source, *above: str) -> None:
    """Without quotes, YAML would make another command of some, and say nothing."""
    for name, node in table.value if isinstance(table, yaml.MappingNode) else ():
        key = tidy_key(name.value)
        if key == "on" and not above:
            _require_commands_whole(node, source, key)
        elif key in _COMMANDS and isinstance(node, yaml.ScalarNode) and node.style is None:
            typed = source.text[node.start_mark.index : node.end_mark.index]
            after = source.text[node.end_mark.index :].partition("\n")[0]
            if typed.startswith("!"):
                harm = "drop its !"
            elif "\n" in typed:
                harm = "join its lines into one"
            elif any(typed.count(quote) % 2 and quote in after for quote in "\"'"):
                harm = "end it at the #"
            else:
                continue
            remedy = f"Write `{key}: |`, and the command indented below."
            raise source.blame(
                [*above, key], BadInput("invalid-input", f"YAML would {harm}.", remedy)
            )
