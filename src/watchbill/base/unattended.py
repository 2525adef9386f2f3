"""Keeping the owner's powers away from processes that a run started."""

import os
from contextlib import suppress
from functools import cache

from watchbill.base.errors import Refused

RUN_MARKER = "WATCHBILL_RUN"
"""Set in the environment of every child process of a run."""
CONFINED_MARKER = "WATCHBILL_CONFINED"
"""Set too in a sandbox. The owner's home is out of reach there, and tests may make their own."""


def require_owner(act: str) -> None:
    """Refuse `act` inside a run. Ancestors count too, so unsetting the marker does not help."""
    if RUN_MARKER in os.environ or _an_ancestor_is_marked():
        raise Refused(
            "inside-run",
            f"Only the owner may {act}, and this process was started by a Watchbill run.",
            "Run the command from your own terminal.",
        )


@cache
def _an_ancestor_is_marked() -> bool:
    import psutil

    for ancestor in psutil.Process().parents():
        with suppress(psutil.Error):  # Another user's process, or one that has just ended.
            variables = ancestor.environ()
            if RUN_MARKER in variables and CONFINED_MARKER not in variables:
                return True
    return False
