"""Child processes of a run: they see no provider keys, and they die with the run.

Each is started under `supervisor.py`, in a session of its own so that the terminal's Ctrl-C reaches
only Watchbill. A supervisor is stopped with SIGTERM, never SIGKILL, since it has the killing to do.
"""

import asyncio
import os
import signal
import sys
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL
from typing import IO

import psutil

from watchbill.base.cancel import CancelReason, stopped
from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.base.lifetime import LIFETIME, Lifetime
from watchbill.base.secrets import Secrets
from watchbill.base.supervisor import HALT
from watchbill.base.unattended import RUN_MARKER

INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LANGUAGE", "TZ", "TMPDIR")
"""What a child gets of Watchbill's environment, besides the `LC_` variables."""

_SUPERVISOR = Path(__file__).with_name("supervisor.py")
_PSUTIL_FOLDER = Path(psutil.__file__).parent.parent
_STDOUT, _STDERR = 1, 2
_LAST_OUTPUT_SECONDS = 1


@dataclass(frozen=True)
class Completed:
    exit_code: int
    """128 plus the signal's number, if a signal ended the command."""
    stdout: str
    stderr: str
    truncated: bool
    left_out: int = 0
    """How many bytes of stdout were not kept."""


def child_environment(run_id: str, env: Mapping[str, str]) -> dict[str, str]:
    names = [name for name in os.environ if name in INHERITED or name.startswith("LC_")]
    inherited = {name: os.environ[name] for name in names}
    return {"PATH": os.defpath, **inherited, **env, RUN_MARKER: run_id}


def supervised(
    argv: Sequence[str], supervisor: Sequence[str] | None = None, *, renewed: bool = False
) -> list[str]:
    """`argv`, wrapped so that its whole tree dies when it ends, on SIGTERM, or with Watchbill.

    Start it directly from this process, in a new session. `supervisor` is a script, with its own
    arguments, that extends the plain one.
    """
    return [
        sys.executable,
        "-I",
        "-S",
        *(supervisor or [str(_SUPERVISOR)]),
        str(os.getpid()),
        str(_PSUTIL_FOLDER),
        (LIFETIME.get() or Lifetime()).terms(renewed=renewed),
        *argv,
    ]


def kill_supervised(variable: str, value: str) -> None:
    """Kill a tree that a library started, finding its supervisor by a variable of its own."""
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if child.environ().get(variable) == value:
                child.terminate()


def in_shell(command: str) -> list[str]:
    return ["/bin/sh", "-c", command]


async def run_program(
    argv: Sequence[str],
    *,
    cwd: Path,
    run_id: str,
    env: Mapping[str, str],
    max_bytes: int,
    keep_end: bool = False,
    keep_start: int = 0,
    secrets: Secrets | None = None,
    stdin: IO[bytes] | int = DEVNULL,
    supervisor: Sequence[str] | None = None,
) -> Completed:
    """Run a program, keeping the first (or last) `max_bytes` of each of its two streams.

    With `keep_end`, `keep_start` of those bytes come from the start, and the gap is marked.
    `secrets` are redacted before anything is cut. Raises `Failed` if it cannot be started.
    Cancelling the task kills it.
    """
    watcher = _Watcher(max_bytes, keep_start if keep_end else max_bytes, secrets or Secrets({}, {}))
    lifetime, began = LIFETIME.get() or Lifetime(), time.monotonic()
    starting = asyncio.ensure_future(
        asyncio.get_running_loop().subprocess_exec(
            lambda: watcher,
            *supervised(argv, supervisor, renewed=True),
            stdin=stdin,
            cwd=cwd,
            env=child_environment(run_id, env),
            start_new_session=True,
        )
    )
    try:
        # Shielded, because asyncio answers a cancelled start with SIGKILL.
        transport, _ = await asyncio.shield(starting)
        with lifetime.holding(transport.get_pid()):
            await watcher.finished.wait()
    except (OSError, ValueError) as error:
        raise _not_started(cwd, error) from error
    except asyncio.CancelledError:
        watcher.stop()
        with suppress(OSError, ValueError):
            await asyncio.shield(starting)
            await watcher.finished.wait()
        raise
    if transport.get_returncode() == -HALT:
        raise stopped(CancelReason.HALT, Phase.TOOL)
    done = watcher.completed()
    if done.exit_code == 128 + signal.SIGKILL and (reason := lifetime.ran_out(began)):
        raise stopped(reason, Phase.TOOL)
    return done


def _not_started(cwd: Path, error: Exception) -> Failed:
    if not cwd.is_dir():
        message = f"The workspace {cwd} is not a folder."
        remedy = "Restore the folder, or change workspace and apply again."
        return Failed(FailureClass.CONFIGURATION, Phase.SETUP, "missing-workspace", message, remedy)
    message = f"The command could not be started: {error}."
    remedy = "Check the command's length, and the machine's limits on processes and open files."
    return Failed(FailureClass.INFRASTRUCTURE, Phase.SETUP, "command-not-started", message, remedy)


class _Watcher(asyncio.SubprocessProtocol):
    """Follows one supervisor, and discards whatever it prints beyond the limit."""

    _transport: asyncio.SubprocessTransport

    def __init__(self, max_bytes: int, cut_at: int, secrets: Secrets) -> None:
        self.finished = asyncio.Event()
        self._max_bytes = max_bytes
        self._cut_at = cut_at
        self._streams = {_STDOUT: bytearray(), _STDERR: bytearray()}
        self._redactors = {fd: secrets.for_stream() for fd in self._streams}
        self._left_out = dict.fromkeys(self._streams, 0)
        self._running = False
        self._unwanted = False

    def stop(self) -> None:
        self._unwanted = True
        if self._running:
            with suppress(ProcessLookupError):
                os.kill(self._transport.get_pid(), signal.SIGTERM)

    def completed(self) -> Completed:
        exit_code = self._transport.get_returncode()
        assert exit_code is not None
        for fd, redactor in self._redactors.items():
            self._keep(fd, redactor.feed(b"", is_last=True))
        return Completed(
            exit_code=exit_code if exit_code >= 0 else 128 - exit_code,
            stdout=self._text(_STDOUT),
            stderr=self._text(_STDERR),
            truncated=any(self._left_out.values()),
            left_out=self._left_out[_STDOUT],
        )

    def _text(self, fd: int) -> str:
        stream, left_out = self._streams[fd], self._left_out[fd]
        if left_out and 0 < self._cut_at < self._max_bytes:
            gap = f"\n[{left_out:,} bytes are left out here]\n".encode()
            stream = stream[: self._cut_at] + gap + stream[self._cut_at :]
        return stream.decode(errors="replace")

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.SubprocessTransport)
        self._transport = transport
        self._running = True
        if self._unwanted:
            self.stop()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._keep(fd, self._redactors[fd].feed(data))

    def _keep(self, fd: int, data: bytes) -> None:
        stream = self._streams[fd]
        stream += data
        excess = len(stream) - self._max_bytes
        if excess > 0:
            self._left_out[fd] += excess
            del stream[self._cut_at : self._cut_at + excess]

    def process_exited(self) -> None:
        self._running = False
        # A process that escaped the supervisor could hold the pipes open for ever.
        asyncio.get_running_loop().call_later(_LAST_OUTPUT_SECONDS, self._transport.close)

    def connection_lost(self, exc: Exception | None) -> None:
        self._transport.close()
        self.finished.set()


def stop_commands_of(pid: int) -> None:
    """Halt every supervised tree of another process, which is in no state to do so itself."""
    with suppress(psutil.Error):
        for child in psutil.Process(pid).children():
            with suppress(psutil.Error):
                if _is_supervisor(child):
                    child.send_signal(HALT)


def at_work_on(run_ids: Collection[str]) -> Iterator[int]:
    """The processes of this machine that have a command under way for one of these runs."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if _is_supervisor(process) and process.environ().get(RUN_MARKER) in run_ids:
                yield process.ppid()


def _is_supervisor(process: psutil.Process) -> bool:
    match process.cmdline():
        case [_, "-I", "-S", script, *_]:
            return "watchbill" in Path(script).parts
    return False
