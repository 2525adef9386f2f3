"""Noting the writes of one of the owner's own commands, which nothing confines.

Every call is let through. But for an ordinary user the filter has a price: no program can gain
rights under it, as `sudo` does, and none can have a broker of its own. One that tries is noted.
"""

import os
import stat
from contextlib import suppress

from watchbill.sandbox.supervisor import arguments, calls
from watchbill.sandbox.supervisor.files import CHANGING, below
from watchbill.sandbox.supervisor.noting import HINDERED, Log
from watchbill.sandbox.supervisor.request import Request


def serve(listener: int, log: Log) -> None:
    names = {number: name for name, number in calls.of_this_machine()[1].items()}
    os.chdir("/proc")

    def answer(request: Request) -> None:
        with suppress(OSError, ValueError):
            _note(names[request.number], request, log)
        request.let_through()

    for request in Request.all_from(listener):
        request.attempt(answer)


def gains_rights(program: str) -> bool:
    try:
        status = os.stat(program)
        is_anothers = status.st_mode & stat.S_ISUID and status.st_uid != os.geteuid()
        is_a_groups = status.st_mode & stat.S_ISGID and status.st_gid != os.getegid()
        has_rights = is_anothers or is_a_groups or "security.capability" in os.listxattr(program)
    except (OSError, ValueError):
        return False
    return bool(has_rights) and stat.S_ISREG(status.st_mode) and os.geteuid() != 0


def _note(name: str, request: Request, log: Log) -> None:
    if name == "seccomp":
        log.add(HINDERED, path=os.readlink(f"{request.pid}/exe"))
    elif name == "execve":
        if gains_rights(program := os.path.join(f"{request.pid}/cwd", request.text(0))):
            log.add(HINDERED, path=os.path.realpath(program))
    else:
        for path in _written(arguments.SHAPES[name][0], arguments.of(name, request), request):
            if not path.startswith(("/dev/", "/proc/")) or path.startswith("/dev/shm/"):
                log.begin(path)


def _written(doing: object, given: list[int | str], request: Request) -> list[str]:
    paths = [each for each in given if isinstance(each, str)]
    if doing == "open" and not int(given[1]) & (CHANGING | os.O_CREAT):
        return []
    if doing in ("open", "truncate", "utime", "chmod", "chown"):
        return [os.path.realpath(paths[0])]
    split = (os.path.split(path.rstrip("/")) for path in paths)
    real = [os.path.join(os.path.realpath(folder), name) for folder, name in split]
    moved = [name for name, _ in below(real[0])] if doing == "rename" else [""]
    return [top + name for top in real for name in moved]
