"""A file in the home that lists the workspaces and conversations that a runbook concerns.

It never decides that a call is allowed under a runbook: only the ledger does. It says whom to deny
when the ledger cannot be read, and spares everyone else the connection to PostgreSQL. It is written
under the ledger's lock and before the commit, so it may list too much but never too little.
"""

import os

from watchbill.base.paths import is_within

POSTGRESQL = "ledger:postgresql"
_NAME = "runbook-marks"


def read(home: str) -> set[str]:
    try:
        with open(os.path.join(home, _NAME), "rb") as file:
            return set(os.fsdecode(file.read()).split("\0")[:-1])
    except (FileNotFoundError, NotADirectoryError):
        return set()


def replace(home: str, entries: list[str]) -> None:
    from watchbill.base.files import PRIVATE, write_file  # Most calls of the hook only read.

    content = os.fsencode("".join(f"{entry}\0" for entry in dict.fromkeys(entries)))
    write_file(os.path.join(home, _NAME), content, mode=PRIVATE)


def concern(marked: set[str], conversation: str, places: list[str]) -> bool:
    workspaces = [entry for entry in marked if entry.startswith(os.sep)]
    return conversation in marked or any(is_within(p, w) for p in places for w in workspaces)
