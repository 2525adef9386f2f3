"""The broker under bubblewrap, for work in the owner's folder, where mounts cannot hold the rules.

It is a process between the supervisor and bubblewrap. It lets bubblewrap build the sandbox, and
when the command is about to start it enters those mounts with the command's own rights. So a
mistake here cannot give more than the sandbox has. The command cannot see it, and dies with it.
"""

import os
import select
from contextlib import suppress

from watchbill.sandbox.supervisor import calls, kernel
from watchbill.sandbox.supervisor.files import Files
from watchbill.sandbox.supervisor.request import Request


def serve(listener: int, bubblewrap: int, files: Files) -> int:
    """Returns the command's exit code."""
    names = {number: name for name, number in calls.of_this_machine()[1].items()}
    ended = os.pidfd_open(bubblewrap)
    os.chdir("/proc")
    os.umask(0)  # Each caller's own is applied.
    is_inside = False

    def answer(request: Request) -> None:
        nonlocal is_inside
        name = names[request.number]
        if is_inside and files.answers(name):
            return files.answer(name, request)
        if name == "execve" and not is_inside and request.pid != bubblewrap:
            is_inside = _enter(request)
        return request.let_through()

    while ended not in select.select([listener, ended], [], [])[0]:
        with suppress(OSError):  # The caller has gone.
            Request(listener, has_own_proc=True).attempt(answer)
    code = os.waitstatus_to_exitcode(os.waitpid(bubblewrap, 0)[1])
    return code if code >= 0 else 128 - code


def _enter(request: Request) -> bool:
    """False for a program that runs outside, as one does if `bwrap` is a script."""
    if os.readlink(f"{request.pid}/ns/pid") == os.readlink("self/ns/pid"):
        return False
    try:
        kernel.enter_mounts_of(request.pid)
    except OSError as error:
        os.write(2, f"Cannot enter the sandbox: {error}.\n".encode())
        os._exit(kernel.NOT_CONFINED)
    return True
