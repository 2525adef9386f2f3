"""Printing for people and, under `--json`, for programs."""

import re
import sys
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Annotated, TypeVar

import typer

T = TypeVar("T")

Json = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]

_LAST_COLUMN = 20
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
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    cells = [[Text(inert(str(cell))) for cell in row] for row in rows]
    if not cells:
        say(empty)
        return
    columns = [Column(heading, no_wrap=True) for heading in headings[:-1]]
    grid = Table(*columns, Column(headings[-1], overflow="fold"), box=None, pad_edge=False)
    for row in cells:
        grid.add_row(*row)
    fixed = sum(
        2 + max(len(heading), *(row[place].cell_len for row in cells))
        for place, heading in enumerate(headings[:-1])
    )
    console = Console()
    console.width = max(console.width if console.is_terminal else 200, fixed + _LAST_COLUMN)
    with console.capture() as drawn:
        console.print(grid)
    print("\n".join(line.rstrip() for line in drawn.get().splitlines()), flush=True)


def one_line(text: str, width: int) -> str:
    line = " ".join(text[: 10 * width].split())
    return line if len(line) <= width else f"{line[: width - 1]}…"
