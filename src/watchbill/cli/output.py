"""Printing for people and, under `--json`, for programs."""

import re
import shutil
import sys
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Annotated, TypeVar

import typer

T = TypeVar("T")

Json = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]

_LAST_COLUMN = 20
_WIDTH_OF_A_FILE = 200
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def show(value: T, as_json: bool, render: Callable[[T], None] | str) -> None:
    """The value as JSON, or else for people: by a function, or as this text."""
    if as_json:
        print_json(value)
    elif isinstance(render, str):
        say(render)
    else:
        render(value)


def print_json(value: object) -> None:
    import json

    from pydantic_core import to_jsonable_python

    print(json.dumps(to_jsonable_python(value), indent=2), flush=True)


def inert(text: str) -> str:
    """Text with its control characters spelt out, so that it cannot drive the terminal."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def say(text: str = "") -> None:
    print(inert(text), flush=True)


def note(text: str) -> None:
    """A remark beside the answer. It goes to standard error, so it is safe under `--json`."""
    print(inert(text), file=sys.stderr, flush=True)


def local(moment: datetime | None) -> str:
    return f"{moment.astimezone():%a %Y-%m-%d %H:%M:%S}" if moment else "-"


def fields(rows: Iterable[tuple[str, object]]) -> None:
    """Aligned `label  value` lines. A row without a value is left out."""
    shown = [(label, str(value)) for label, value in rows if value not in (None, "")]
    width = max(len(label) for label, _ in shown) + 2
    for label, value in shown:
        say(label.ljust(width) + value.replace("\n", "\n" + " " * width))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, empty: str) -> None:
    """A table whose last column gives way when the terminal is narrow. No cell is ever cut."""
    from rich.cells import cell_len

    *fixed, last = (list(map(str, column)) for column in zip(headings, *rows, strict=True))
    if len(last) == 1:
        say(empty)
        return
    columns = [_aligned(column) for column in fixed]
    indent = sum(cell_len(column[0]) for column in columns)
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else _WIDTH_OF_A_FILE
    folded = {cell: _folded(inert(cell), max(room - indent, _LAST_COLUMN)) for cell in set(last)}
    joined = {cell: f"\n{' ' * indent}".join(lines) for cell, lines in folded.items()}
    columns.append([joined[cell] for cell in last])
    print("\n".join("".join(row).rstrip() for row in zip(*columns, strict=True)), flush=True)


def _aligned(column: Sequence[str]) -> list[str]:
    """Its cells at one width, with the gap to the next column. Rich's tables take 1 ms a row."""
    from rich.cells import cell_len, set_cell_size

    lines = {cell: inert(cell).replace("\n", " ").replace("\t", " ") for cell in set(column)}
    width = max(map(cell_len, lines.values())) + 2
    padded = {cell: set_cell_size(line, width) for cell, line in lines.items()}
    return [padded[cell] for cell in column]


def _folded(cell: str, width: int) -> list[str]:
    from rich.cells import cell_len

    if cell.isprintable() and cell_len(cell) <= width:
        return [cell]
    from rich.console import Console
    from rich.text import Text

    return [line.plain.rstrip() for line in Text(cell).wrap(Console(), width, overflow="fold")]


def one_line(text: str, width: int) -> str:
    line = " ".join(text[: 10 * width].split())
    return line if len(line) <= width else f"{line[: width - 1]}…"
