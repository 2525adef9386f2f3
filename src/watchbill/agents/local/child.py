"""Child processes for the heavy work, and both ends of the line to them.

Downloading, converting and serving run outside Watchbill's process, so that they can be stopped
at once, give their memory back, and crash alone. A child reads one JSON request on standard input
(a command line would show the key to other users). It writes JSON lines: any number of `progress`,
then one `result` or `failure`. All else that it prints goes to a log. It has its own session, so
the terminal's Ctrl-C passes it by, and it ends itself when its parent is gone.
"""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from watchbill.base.errors import missing_extra
from watchbill.base.failures import Failed, FailureClass, Phase

_REQUESTS_TO_END, _SECONDS_FOR_EACH = 4, 0.5
"""Python does not act on a signal that comes just before it blocks in a read, so one is too few."""

OnProgress = Callable[[str, int, int], None]
"""Takes the name of a step, the bytes done, and the bytes in all (0 when not known)."""


def unusable(code: str, message: str, remedy: str) -> Failed:
    """A failure that lasts until the owner changes something."""
    return Failed(FailureClass.CONFIGURATION, Phase.SETUP, code, message, remedy)


class Child:
    """The parent's end."""

    def __init__(self, module: str, log: Path) -> None:
        self._log = log
        log.touch(mode=0o600)
        with log.open("wb") as output:
            self._process = subprocess.Popen(
                # -P keeps Python files in the current folder, which an agent may write, out.
                [sys.executable, "-P", "-m", f"{__package__}.{module}"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
                start_new_session=True,
            )

    def ask(self, request: dict[str, Any], on_progress: OnProgress) -> str:
        """Send the request and wait for its result. The child may live on afterwards."""
        requests, reports = self._process.stdin, self._process.stdout
        assert requests is not None
        assert reports is not None
        with suppress(BrokenPipeError), requests:
            requests.write(json.dumps({"parent": os.getpid(), "request": request}).encode())
        with reports:
            for line in reports:
                match json.loads(line):
                    case {"progress": [step, done, total]}:
                        on_progress(step, done, total)
                    case {"result": str(result)}:
                        return result
                    case {"failure": failure}:
                        raise Failed(**failure)
        raise Failed(
            FailureClass.INFRASTRUCTURE,
            Phase.SETUP,
            "local-model-crashed",
            f"The local model's process ended with status {self._process.wait()}. See {self._log}.",
            "Check that the machine has enough free memory for the model, then try again.",
            retryable=True,
        )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def stop(self) -> None:
        for _ in range(_REQUESTS_TO_END):
            self._process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_SECONDS_FOR_EACH)
        self._process.kill()
        self._process.wait()


class Parent:
    """The child's end. Making one takes over the process's standard streams."""

    def __init__(self) -> None:
        self._reports = os.fdopen(os.dup(1), "w", buffering=1)
        os.dup2(2, 1)
        message = json.load(sys.stdin)
        self.request: dict[str, Any] = message["request"]
        threading.Thread(target=_end_with, args=[message["parent"]], daemon=True).start()

    def progress(self, step: str, done: int, total: int) -> None:
        self._report(progress=[step, done, total])

    def answer(self, work: Callable[[], str]) -> bool:
        """Do the work and report how it went. True if it succeeded."""
        try:
            self._report(result=work())
        except ImportError as error:
            self._report(failure=_not_installed(error).failure.model_dump())
        except Failed as error:
            self._report(failure=error.failure.model_dump())
        else:
            return True
        return False

    def _report(self, **event: object) -> None:
        self._reports.write(json.dumps(event) + "\n")


def _end_with(parent: int) -> None:
    # Polled, because macOS has no parent-death signal and a fork would hold a pipe open.
    while os.getppid() == parent:
        time.sleep(0.25)
    for _ in range(_REQUESTS_TO_END):
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(_SECONDS_FOR_EACH)
    os._exit(1)


def _not_installed(error: ImportError) -> Failed:
    if "libgomp" in str(error):
        return unusable(
            "missing-library",
            "The embedded model needs the system library libgomp, which is not installed.",
            "Run: sudo apt-get install libgomp1 (on Fedora: sudo dnf install libgomp)",
        )
    missing = missing_extra("local", "The embedded model")
    return unusable(missing.code, f"{missing.message} ({error})", missing.remedy)
