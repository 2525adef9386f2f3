"""A small program that runs one command, and leaves none of its processes behind.

    python -I -S supervisor.py PARENT PSUTIL_FOLDER DEADLINE,LEASE_END,LEASE PROGRAM [ARGUMENT...]

It kills the command's whole tree when the command ends, when it gets SIGTERM, when its parent is
gone, at the deadline, or when the lease has not been renewed in time (see `lifetime.py`). It is a
process of its own because a parent that is killed or frozen cannot clean up.

A process can leave its group and outlive its parent. Linux hands such an orphan to the supervisor,
so there the tree is exactly its descendants. Elsewhere orphans are recognised by a tag in
their environment, and one that also clears its environment escapes.

Every command pays for this program's start, so it imports almost nothing.
"""

import _socket
import os
import select
import sys
import time
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Callable
else:
    import _signal as signal  # The same without its enums, which are a fifth of the start.

TREE_TAG = "WATCHBILL_TREE"
PARENT_CHECK_SECONDS = 0.1
SWEEP_SECONDS = 3
RENEWAL = signal.SIGURG
"""It does nothing by default, so one that comes too early is harmless."""
HALT = signal.SIGUSR1
"""From the owner's halt. The supervisor then dies of it, which no command's exit can resemble."""

_DYING_SECONDS = 0.05
_PR_SET_CHILD_SUBREAPER = 36
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
_STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}


def main(
    arguments: list[str],
    start: "Callable[[list[str], dict[str, str]], int] | None" = None,
    look: "Callable[[], str | None]" = lambda: None,
) -> int:
    """A sandbox has its own way to `start` the command, and may `look` for a reason to stop it."""
    parent, psutil_folder, terms, *argv = arguments
    sys.path.append(psutil_folder)
    adopts = _adopt_orphans()
    signals = _signal_pipe()
    tag = os.urandom(12).hex()
    try:
        child = (start or _start)(argv, {**os.environ, TREE_TAG: tag})
    except OSError as error:
        print(f"Cannot start {argv[0]}: {error.strerror}.", file=sys.stderr)
        return 127
    try:
        return _wait(child, int(parent), terms, signals, look)
    finally:
        _kill_tree(child, None if adopts else tag)


def leave(code: int) -> None:
    """End this process with what `main` returned, and wait for no thread."""
    if code == -HALT:
        signal.signal(HALT, signal.SIG_DFL)
        signal.raise_signal(HALT)
    os._exit(code)


def _start(argv: list[str], env: dict[str, str]) -> int:
    return os.posix_spawnp(
        argv[0],
        argv,
        env,
        setpgroup=0,  # So that a script's `kill 0` spares the supervisor.
        setsigdef=_IGNORED_BY_PYTHON,
    )


def restore_signals() -> None:
    """For a child that is about to become the command."""
    for number in _IGNORED_BY_PYTHON:
        signal.signal(number, signal.SIG_DFL)


def _adopt_orphans() -> bool:
    if sys.platform != "linux":
        return False
    import ctypes

    return bool(ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0)


def _signal_pipe() -> int:
    """It yields the number of each signal, so none is missed between two waits.

    Unlike a pipe, a socket cannot be opened again through /proc by the command.
    """
    reader, writer = (end.detach() for end in _socket.socketpair())
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, RENEWAL, HALT, *_STOP_SIGNALS):
        signal.signal(number, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])  # The parent's mask is inherited.
    return reader


def _wait(
    child: int, parent: int, terms: str, signals: int, look: "Callable[[], str | None]"
) -> int:
    """The command's exit code, as a shell would give it, or `-HALT`."""
    deadline, lease_ends, lease = map(float, terms.split(","))
    while os.getppid() == parent:
        ready, _, _ = select.select([signals], [], [], PARENT_CHECK_SECONDS)
        received = os.read(signals, 4096) if ready else b""
        if HALT in received:
            return -HALT
        if _STOP_SIGNALS.intersection(received):
            break
        ended, _ = _reap()
        if child in ended:
            code = os.waitstatus_to_exitcode(ended[child])
            return code if code >= 0 else 128 - code
        now = time.monotonic()
        if RENEWAL in received:
            lease_ends = now + lease
        if now >= min(deadline, lease_ends):
            break
        if reason := look():
            say(f"Watchbill stopped this command, because {reason}.")
            break
    return 128 + signal.SIGKILL


def say(text: str) -> None:
    """Never waits, since the pipe may be full and its reader frozen."""
    with suppress(OSError):
        if select.select([], [2], [], 0)[1]:
            os.write(2, f"{text}\n".encode())


def _reap() -> tuple[dict[int, int], bool]:
    """The status of each child that has ended, and whether any other is left."""
    ended: dict[int, int] = {}
    while True:
        try:
            pid, status = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return ended, False
        if pid == 0:
            return ended, True
        ended[pid] = status


def _kill_tree(group: int, tag: str | None) -> None:
    """Kill until nothing is left, since a process may fork while its tree is being listed."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)
    # What is left is mostly dying already, and listing it costs more than a moment's wait.
    moment = time.monotonic() + _DYING_SECONDS
    while _reap()[1] and time.monotonic() < moment:
        time.sleep(0.0005)
    give_up = time.monotonic() + SWEEP_SECONDS
    while time.monotonic() < give_up:
        _, children_left = _reap()
        if tag is None and not children_left:
            return
        if not _kill_strays(tag) and not children_left:
            return
        time.sleep(0.005)


def _kill_strays(tag: str | None) -> bool:
    import psutil

    strays = psutil.Process().children(recursive=True)
    if tag is not None:
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get(TREE_TAG) == tag:
                    strays += [process, *process.children(recursive=True)]
    for process in strays:
        with suppress(psutil.Error):
            process.kill()
    return bool(strays)


if __name__ == "__main__":
    leave(main(sys.argv[1:]))
