"""The broker under bubblewrap, for work in the owner's folder, where mounts cannot hold the rules.

It lets bubblewrap build the sandbox. When the command is about to start, the broker's thread enters
those mounts with the command's own rights, so a mistake here cannot give more than the sandbox has.
"""

import os

from watchbill.sandbox.supervisor import calls, kernel
from watchbill.sandbox.supervisor.files import Files
from watchbill.sandbox.supervisor.request import Request


def serve(listener: int, files: Files, *, is_administrator: bool) -> None:
    names = {number: name for name, number in calls.of_this_machine()[1].items()}
    is_inside = False

    def answer(request: Request) -> None:
        nonlocal is_inside
        name = names[request.number]
        if is_inside and files.answers(name):
            return files.answer(name, request)
        if name == "execve" and not is_inside:  # If this fails, so does the command's start.
            kernel.enter_mounts_of(request.pid)
            kernel.drop_capabilities(keep_those_over_files=is_administrator)
            os.umask(0)  # Each caller's own is applied.
            is_inside = True
        return request.let_through()

    for request in Request.all_from(listener, has_own_proc=True):
        request.attempt(answer)
