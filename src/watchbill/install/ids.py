"""Ids for the job files that Watchbill writes, which must not clash with another workspace's."""

import re
from collections.abc import Iterator
from contextlib import closing
from itertools import count
from pathlib import Path

from watchbill.automations.definitions import applied
from watchbill.base.digests import derive_id
from watchbill.base.errors import Refused
from watchbill.base.home import Home
from watchbill.instance import NO_LEDGER_YET, Instance

_LONGEST_PART = 28


def as_id(text: str) -> str:
    return re.sub(r"[^\w.]+", "-", text)[:_LONGEST_PART].strip("-.").lower() or "job"


def numbered(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name}-{number}" for number in count(2))


def claim(home: Home, wanted: str, workspace: Path) -> str:
    """`wanted`, or else that with the workspace's name.

    The home keeps a note of it, since two files may be written before either is applied.
    """
    holders, mine = in_use(home), derive_id(str(workspace))
    qualified = numbered(f"{wanted}-{as_id(workspace.name)}")
    name = wanted
    while True:
        note = home.folder("ids") / name
        holder = derive_id(holders[name]) if name in holders else None
        if holder is None and note.exists():
            holder = note.read_text()
        if holder in (None, mine):
            note.write_text(mine)
            return name
        name = next(qualified)


def in_use(home: Home) -> dict[str, str]:
    """By id, the workspace of each automation. No ledger is made in order to ask."""
    try:
        instance = Instance.open(home.path, create=False)
    except Refused as error:
        if error.code != NO_LEDGER_YET:
            raise
        return {}
    with closing(instance), instance.ledger.read() as tx:
        return applied.workspaces(tx)
