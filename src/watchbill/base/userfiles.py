"""Reading the files that people write, with errors that name the place and the remedy."""

import os
import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from watchbill.base.errors import BadInput
from watchbill.base.records import MAX_PROBLEMS

MAX_DEPTH = 200
"""Of lists and tables, in any file. Whatever goes through them later may then recurse."""
_LONG_DOTTED_KEY = re.compile(
    rf"""^[ \t\[]*+(?:(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+){{{MAX_DEPTH}}}""",
    re.M,
)
"""Refused unparsed, since tomllib's time and memory grow with the square of a key's parts."""
MAX_FILE_BYTES = 1024 * 1024
NOTHING_CHANGED = "Nothing was changed."

ModelT = TypeVar("ModelT", bound=BaseModel)
Key = Sequence[str | int]

_SLIPS = {
    r"^\s*```": "Remove the ``` lines, which are Markdown.",
    r"[\0\xa0\u200b\u202f\u3000\ufeff]": "The line holds an invisible character. Type it anew.",
    r"[=:\[,]\s*[“”„‘’]": "Use straight quotes in place of the curly ones.",
    r"=\s*(True|False|TRUE|FALSE)\b": "Write true and false in lower case.",
    r'\\[^\\"]': "Between double quotes, write each backslash twice.",
}
"""What a line that cannot be parsed may hold, and the remedy. A parser only says where."""


def user_path(typed: str | os.PathLike[str]) -> Path:
    """With `~` expanded. Unlike `Path.expanduser`, it leaves an unknown user's name as typed."""
    return Path(os.path.expanduser(typed))  # noqa: PTH111


def read_text(path: Path, max_bytes: int = MAX_FILE_BYTES) -> str:
    """A UTF-8 file's text, without a byte-order mark and with `\\n` line ends."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(max_bytes + 1)
    except OSError as error:
        message = f"Cannot read {path}: {error.strerror}."
        raise BadInput("unreadable-file", message, "Check the path and its permissions.") from error
    except UnicodeDecodeError as error:
        raise BadInput("not-utf-8", f"{path} is not UTF-8 text.", "Save it as UTF-8.") from error
    if len(text.encode()) > max_bytes:
        message = f"{path} is larger than the limit of {max_bytes:,} bytes."
        raise BadInput("file-too-large", message, "Check that it is the right file, or shorten it.")
    return text


def remedy_for_line(text: str, number: int) -> str | None:
    """The remedy for a common slip in that line. It never repeats the line, which may be secret."""
    line = "".join(text.split("\n")[number - 1 : number])
    return next((remedy for slip, remedy in _SLIPS.items() if re.search(slip, line)), None)


@dataclass(frozen=True)
class Problem:
    code: str
    message: str
    """It begins with the place."""
    remedy: str
    key: tuple[str | int, ...] = ()
    line: int | None = None


class Invalid(BadInput):
    """All that is wrong with some input, each with its place."""

    problems: tuple[Problem, ...]

    @classmethod
    def of(cls, problems: Sequence[Problem]) -> "Invalid":
        first = problems[0]
        if len(problems) == 1:
            error = cls(first.code, first.message, first.remedy or NOTHING_CHANGED)
        else:
            lines = (f"{each.message} {each.remedy}".rstrip() for each in problems[:MAX_PROBLEMS])
            more = [f"And {len(problems) - MAX_PROBLEMS} more."] if problems[MAX_PROBLEMS:] else []
            error = cls(first.code, "\n".join([*lines, *more]), NOTHING_CHANGED)
        error.problems = tuple(problems)
        return error


def problems_of(error: BadInput) -> tuple[Problem, ...]:
    if isinstance(error, Invalid):
        return error.problems
    return (Problem(error.code, error.message, error.remedy),)


@dataclass(frozen=True)
class Source:
    """Where some input came from, so that a problem in it can be pointed at."""

    name: str
    text: str = ""
    is_yaml: bool = False

    def validate(self, model: type[ModelT], data: object) -> ModelT:
        try:
            return model.model_validate(data)
        except ValidationError as error:
            problems = [self._describe(each, model) for each in error.errors()[:MAX_PROBLEMS]]
            # The cause is dropped because pydantic's own text repeats the input, secrets included.
            raise Invalid.of(problems) from None

    def blame(self, key: Key, error: BadInput) -> Invalid:
        """The same error, now saying which key of this source caused it."""
        return Invalid.of([self._problem(key, error.code, error.message, error.remedy)])

    def _describe(self, error: ErrorDetails, model: type[BaseModel]) -> Problem:
        # Pydantic puts the names of a union's members in the path; ours are in angle brackets.
        key = [part for part in error["loc"] if not str(part).startswith(("<", "["))]
        problem = error["msg"].removeprefix("Value error, ")
        if error["type"] == "key":
            key.append(error["ctx"]["key"])
            # TOML gives a key that is added at the end of a file to the file's last table.
            if self.text and problem.startswith("Unknown key") and key[-1] in model.model_fields:
                top = "at the margin" if self.is_yaml else "above the file's first [table]"
                problem = f"Unknown key in this table. It belongs {top}."
        elif error["type"] == "missing":
            problem = "This key is required. Add it."
        elif error["type"] == "extra_forbidden":
            problem = "There is no such key. Remove it."
        elif error["type"] in ("model_type", "dict_type"):
            problem = f"This must be a table, such as [{'.'.join(map(str, key))}] with its keys."
        elif error["type"] in ("tuple_type", "list_type"):
            problem = "This must be a list. Put it in square brackets."
        elif error["type"] == "string_type":
            problem = "This must be text. Put it in quotes."
        end = "" if problem.endswith((".", "?")) else "."
        return self._problem(key, "invalid-input", problem + end, "")

    def _problem(self, key: Key, code: str, message: str, remedy: str) -> Problem:
        line = self._line_of(key)
        where = f"{self.name}:{line}" if line else self.name
        place = f"{where}: {'.'.join(map(str, key))}" if key else where
        return Problem(code, f"{place}: {message}", remedy, tuple(key), line)

    def _line_of(self, key: Key) -> int | None:
        """The line of the deepest part of `key` that the text has. tomllib keeps no positions."""
        found = None
        for part in key:
            name = re.escape(str(part)).replace("_", "[-_]")
            pattern = rf"^[ \t]*(\[+[\w. \"-]*)?\b{name}\"?[ \t]*[=.\]]"
            if self.is_yaml:
                pattern = rf"^{'' if found is None else ' +'}[\"']?{name}[\"']? *:"
            if match := re.compile(pattern, re.M | re.I).search(self.text, found or 0):
                found = match.start()
        return None if found is None else self.text.count("\n", 0, found) + 1


def read_toml(path: Path) -> tuple[dict[str, Any], Source]:
    return parse_toml(read_text(path), str(path))


def parse_toml(text: str, name: str) -> tuple[dict[str, Any], Source]:
    too_deep = BadInput(
        "invalid-toml", f"{name} is nested too deeply.", "Flatten its lists and tables."
    )
    if _LONG_DOTTED_KEY.search(text):
        raise too_deep
    try:
        data = tomllib.loads(text)
    except ValueError as error:
        place = re.search(r"at line (\d+)", str(error))
        slip = remedy_for_line(text, int(place[1])) if place else None
        remedy = slip or 'Fix that line. Text needs quotes, as in: every = "1h"'
        raise BadInput("invalid-toml", f"{name} is not valid TOML: {error}.", remedy) from error
    except RecursionError:
        raise too_deep from None
    if is_too_deep(data):
        raise too_deep
    return data, Source(name, text)


def is_too_deep(data: object) -> bool:
    level = [data]
    for _ in range(MAX_DEPTH):
        inside = (
            each.values() if isinstance(each, dict) else each
            for each in level
            if isinstance(each, dict | list)
        )
        level = [value for values in inside for value in values]
        if not level:
            return False
    return True
