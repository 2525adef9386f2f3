"""Landlock, for Linux where bubblewrap is absent or may not make namespaces.

Landlock can only give: a right on a folder holds for all beneath it. It knows ports and not
addresses, and nothing of modes, owners or times. The supervisor's broker holds the rest.
"""

import re
import sys
from contextlib import suppress
from pathlib import Path

from watchbill.sandbox.backends import GIT_IN_A_SUBFOLDER, Layout, Start, seccomp
from watchbill.sandbox.reach import Access
from watchbill.sandbox.supervisor import calls, kernel

NAME = "landlock"
MOUNTS = False
NOTES_WRITES = True

_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty")
_GIT_SETTINGS = Path("/etc/gitconfig")
_MAY_HOLD_A_LOGIN = re.compile(rb"(?i)://[^/\s]*@|header|pass|token|secret|\w{24}")


def abi() -> int:
    return kernel.landlock_abi() if sys.platform == "linux" else 0


def identity() -> str:
    if abi() < calls.ABI_OLDEST:
        raise OSError("it needs Linux 6.2 or later, with Landlock enabled")
    calls.of_this_machine()
    return f"ABI {abi()}"


def differences(in_place: bool) -> list[str]:
    lacking = "/tmp (only $TMPDIR), UDP, terminals, a sandbox"
    if abi() < calls.ABI_UNIX_SOCKETS:
        lacking += ", Unix sockets"
    return [
        "A command can see other processes' command lines, and whether a path exists.",
        f"A command cannot use these even for itself: {lacking}.",
        *([GIT_IN_A_SUBFOLDER] if in_place else []),
    ]


def _git_settings() -> list[tuple[str, bool]]:
    """Git that is started with a clean environment stops if this exists and cannot be read."""
    with suppress(OSError):
        if not _MAY_HOLD_A_LOGIN.search(_GIT_SETTINGS.read_bytes()):
            return [(str(_GIT_SETTINGS.resolve()), False)]
    return []


def start(layout: Layout, cwd: Path) -> Start:
    reach = layout.reach
    rules = {str(rule.path): rule.access for rule in reach.rules}
    taken = {rule.access for rule in reach.exceptions}
    writable = tuple(f"{path}/" for path, access in rules.items() if access is Access.WRITE)
    # Beneath a writable folder a rule adds nothing, and a command may have put a link on its way.
    given = [
        (path, access is Access.WRITE)
        for path, access in rules.items()
        if access is not Access.HIDDEN and not path.startswith(writable)
    ]
    settings = {
        "abi": abi(),
        "given": [
            *given,
            *_git_settings(),
            ("/proc", False),
            *((device, True) for device in _DEVICES),
        ],
        "files": layout.for_the_broker({path: access.value for path, access in rules.items()}),
        "shared_memory": str(layout.scratch / "tmp"),
        "ports": layout.ports,
        "filter": seccomp.for_landlock(abi(), hides=Access.HIDDEN in taken),
    }
    return Start(settings={"landlock": settings})
