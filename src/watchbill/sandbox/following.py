"""Learning which files the owner's own code writes, without confining it.

A command is followed by its supervisor, on Linux. One that may need `sudo` or the like is left
alone, since that cannot work while it is followed. Python code is followed by an audit hook.
"""

import os
import re
import shutil
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

from watchbill.base.digests import derive_id
from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.base.phrases import some
from watchbill.sandbox.loaded_outside import script_texts
from watchbill.sandbox.supervising import supervisor_with
from watchbill.sandbox.supervisor.noting import BLIND, Endings, Log
from watchbill.sandbox.writes import WriteLog

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT
_PATHS_OF = {
    **dict.fromkeys(("open", "os.remove", "os.truncate", "os.utime", "sqlite3.connect"), slice(1)),
    **dict.fromkeys(("os.link", "os.symlink"), slice(1, 2)),
    "os.rename": slice(2),
}
"""By audit event, the arguments that name what it changes."""
_STARTS_A_PROCESS = ("subprocess.Popen", "os.system", "os.posix_spawn", "os.fork")
_LOOK_SECONDS = 0.1


@contextmanager
def command(text: str, folder: Path, log: WriteLog | None) -> Iterator[list[str] | None]:
    """The supervisor to run it under. Raises `Failed` afterwards if that got in its way."""
    if log is None:
        yield None
        return
    left_alone = Path(log.prepared()).with_name(f"left-alone-{derive_id(text)}")
    if left_alone.exists():
        left_alone.touch()  # So that it is not pruned.
    elif questions := _questions(text, folder):
        known = log.read().hindered
        yield supervisor_with({"follow": questions, "log": log.prepared()}, log.file.parent)
        if hindered := [each for each in log.read().hindered if each not in known]:
            left_alone.touch()
            message = f"{some(hindered)} could not work as usual, since its writes were watched."
            remedy = "Run it again. This command is not watched from now on."
            raise Failed(FailureClass.EXECUTION, Phase.WORK, "command-hindered", message, remedy)
        return
    with log.blind():
        yield None


def _questions(text: str, folder: Path) -> bytes | None:
    if sys.platform != "linux":
        return None
    from watchbill.sandbox.backends import seccomp
    from watchbill.sandbox.supervisor.following import gains_rights

    words = set(re.findall(r"[\w./+-]+", "\n".join([text, *script_texts(text, folder)])))
    if not any(map(gains_rights, filter(None, map(shutil.which, words)))):
        with suppress(OSError):  # It is another kind of processor.
            return seccomp.for_following()
    return None


_followed: ContextVar[Sequence[Log]] = ContextVar("followed", default=())


@contextmanager
def code(log: WriteLog) -> Iterator[None]:
    """Follow this thread or task."""
    _listen()
    with log.opened() as opened:
        endings, is_over = Endings(opened), threading.Event()

        def look() -> None:
            while not is_over.wait(_LOOK_SECONDS):
                endings.look()

        looking = threading.Thread(target=look, daemon=True)
        looking.start()
        noting = [opened]
        token = _followed.set(noting)
        try:
            yield
        finally:
            _followed.reset(token)
            noting.clear()  # A task that it started has a copy of the variable.
            is_over.set()
            looking.join()
            endings.finish()


def _note(log: Log, event: str, arguments: tuple[Any, ...]) -> None:
    if event in _STARTS_A_PROCESS:
        log.add(BLIND, str(time.time_ns()))
    elif event != "open" or arguments[2] & _WRITING:
        for path in arguments[_PATHS_OF[event]]:
            if not isinstance(path, int):
                log.begin(os.path.realpath(os.fsdecode(path)))


@cache
def _listen() -> None:
    """A hook cannot be removed, so there is one, and only once it is needed."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _PATHS_OF or event in _STARTS_A_PROCESS:
            for log in _followed.get():
                with suppress(OSError, TypeError, ValueError):
                    _note(log, event, arguments)

    sys.addaudithook(hook)
