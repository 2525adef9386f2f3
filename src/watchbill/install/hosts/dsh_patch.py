"""Keeping Watchbill's rows in a YAML list of the owner's, without rewriting a byte of theirs.

The rows stand first, between two comments, so that the owner's own rows have the last word.
"""

import json
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import yaml

from watchbill.install.hosts import steps
from watchbill.install.hosts.steps import Step

# After a `[`, a comment needs the space before it.
_OPENING = " # Watchbill's guard. `watchbill install dsh --uninstall` removes these lines."
_CLOSING = " # End of Watchbill's guard."
_BLOCK = re.compile(rf" ?{re.escape(_OPENING[1:])}.*?{re.escape(_CLOSING[1:])}(\r?\n)?", re.S)
_BYTE_ORDER_MARK = "\ufeff"


def set_rows(path: Path, rows: Sequence[object]) -> Iterator[Step]:
    present = steps.read_exactly(path) if path.exists() else ""
    owners = _BLOCK.sub("", present)
    wanted = _with_rows(path, owners, rows) if rows else owners
    if wanted == present:
        return
    if not wanted and not path.is_symlink():
        yield Step(f"remove {path}", path.unlink)
    else:
        words = f"add the guard to {path}" if rows else f"take the guard out of {path}"
        yield Step(words, partial(steps.write, path, wanted))


def _with_rows(path: Path, whole: str, rows: Sequence[object]) -> str:
    text = whole.removeprefix(_BYTE_ORDER_MARK)
    listed = _list(path, text)
    if listed is None:
        place, form = 0, "- {}"
    elif listed.flow_style:
        place, form = listed.start_mark.index + 1, " {},"
    else:
        start = listed.start_mark
        place, form = start.index - start.column, " " * start.column + "- {}"
    lines = [
        _OPENING,
        *(form.format(json.dumps(row, ensure_ascii=False)) for row in rows),
        _CLOSING,
    ]
    ending = "\r\n" if "\r\n" in text else "\n"
    changed = text[:place] + ending.join(lines) + ending + text[place:]
    _list(path, changed)
    return whole.removesuffix(text) + changed


def _list(path: Path, text: str) -> yaml.SequenceNode | None:
    try:
        node = yaml.compose(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        # The error's own text quotes the line, which may hold a key.
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise steps.unreadable(path, f"cannot be read as a plain YAML list{where}") from None
    if node is None or isinstance(node, yaml.SequenceNode):
        return node
    raise steps.unreadable(path, "must be a YAML list of rows")
