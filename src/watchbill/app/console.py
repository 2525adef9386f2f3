"""Keeping the web console running beside the daemon.

The console is a process of its own, so that no request shares an interpreter lock with a tick, and
no fault of its own can stop the scheduler. The daemon holds the listening socket and lends it, and
so imports no web library. The console ends when its standard input closes, which the system sees
to even if the daemon is killed.

Each daemon says how its console stands in a file of the home that it keeps locked. The lock dies
with the process, so nobody is ever sent to a port that has passed to another program.
"""

import fcntl
import logging
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Self

from watchbill.base.findings import Finding
from watchbill.base.home import Home
from watchbill.base.records import Record

logger = logging.getLogger(__name__)

FOLDER = "console"
LOOPBACK = "127.0.0.1"
RETRY_SECONDS = 2
LONGEST_RETRY_SECONDS = 60

_STOP_SECONDS = 5
_CHOOSE_A_PORT = "Free the port, or choose another with `serve --port N` or port under [web]."


class Standing(Record):
    port: int
    problem: str | None = None
    remedy: str = ""

    @property
    def address(self) -> str:
        return f"http://{LOOPBACK}:{self.port}"


def standings(home: Home) -> list[Standing]:
    """Of each live daemon of this home that was asked for a console. A working one comes first."""
    found = []
    for path in (home.path / FOLDER).glob("serving-*"):
        with suppress(OSError, ValueError), path.open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                found.append(Standing.model_validate_json(file.read()))
            else:
                path.unlink()
    return sorted(found, key=lambda standing: (standing.problem is not None, standing.port))


def findings(home: Home) -> Iterator[Finding]:
    for best in standings(home)[:1]:
        if best.problem:
            yield Finding(code="console-down", message=best.problem, remedy=best.remedy)


class Console:
    """Runs for the length of a `with` block, and tries again after whatever goes wrong."""

    def __init__(self, home: Home, port: int) -> None:
        self._home = home
        self._port = port
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._keep_running, name="console", daemon=True)
        self._listener: socket.socket | None = None
        self._standing: Standing | None = None
        self._posted: tuple[Path, int] | None = None

    def __enter__(self) -> Self:
        self._listen()
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopping.set()
        self._thread.join()
        self._withdraw()
        if self._listener:
            self._listener.close()

    def _keep_running(self) -> None:
        delay = RETRY_SECONDS
        while not self._stopping.is_set():
            if listener := self._listen():
                self._run(listener)
                self._stopping.wait(delay)
                delay = min(2 * delay, LONGEST_RETRY_SECONDS)
            else:
                self._stopping.wait(RETRY_SECONDS)

    def _listen(self) -> socket.socket | None:
        if self._listener is None:
            try:
                self._listener = socket.create_server((LOOPBACK, self._port))
            except OSError as error:
                cause = os.strerror(error.errno or 0).lower()
                self._fail(f"cannot listen on port {self._port}: {cause}", _CHOOSE_A_PORT)
                return None
            self._port = self._listener.getsockname()[1]
        self._post(Standing(port=self._port))
        return self._listener

    def _run(self, listener: socket.socket) -> None:
        """Until the daemon stops, or the console does."""
        remedy = "Look for the cause in the log of `watchbill serve`."
        arguments = ["-P", "-m", "watchbill.web", str(self._home.path), str(listener.fileno())]
        try:
            child = subprocess.Popen(
                [sys.executable, *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[listener.fileno()],
                start_new_session=True,  # Ctrl-C is for the daemon, which then ends it in order.
            )
        except OSError as error:
            self._fail(f"could not be started: {error.strerror}", remedy)
            return
        while child.poll() is None and not self._stopping.wait(0.2):
            pass
        if not self._stopping.is_set():
            self._fail(f"ended with status {child.returncode}", remedy)
        try:
            child.communicate(timeout=_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            child.kill()
            child.wait()

    def _fail(self, what: str, remedy: str) -> None:
        problem = f"The web console {what}. The daemon carries on without it, and keeps trying."
        self._post(Standing(port=self._port, problem=problem, remedy=remedy))

    def _post(self, standing: Standing) -> None:
        if standing == self._standing:
            return
        self._standing = standing
        try:
            self._write(standing)
        except OSError as error:
            logger.warning("`watchbill open` will not find the console: %s.", error.strerror)
        if standing.problem:
            logger.warning("%s %s", standing.problem, standing.remedy)
        else:
            logger.info("The console is at %s. To sign in: watchbill open", standing.address)

    def _write(self, standing: Standing) -> None:
        """The file is whole and locked before it has the name that readers look for."""
        folder = self._home.folder(FOLDER)
        with NamedTemporaryFile(dir=folder) as draft:
            fcntl.flock(draft, fcntl.LOCK_EX)
            draft.write(standing.model_dump_json().encode())
            draft.flush()
            path = folder / f"serving-{Path(draft.name).name}"
            path.hardlink_to(draft.name)
            self._withdraw()
            self._posted = path, os.dup(draft.fileno())

    def _withdraw(self) -> None:
        if self._posted:
            (path, lock), self._posted = self._posted, None
            path.unlink(missing_ok=True)
            os.close(lock)
