"""Starting a command in its sandbox. If any step fails, the command does not run."""

import _socket
import _thread
import marshal
import os
import resource
import select
import sys
import time
from contextlib import suppress

from watchbill.base import supervisor
from watchbill.sandbox.supervisor import calls, kernel
from watchbill.sandbox.supervisor.noting import BLIND, Endings, Log
from watchbill.sandbox.supervisor.watching import Watch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from watchbill.sandbox.supervisor.files import Files

    Settings = dict[str, Any]

NOT_CONFINED = 126
_CHUNK_BYTES = 256 * 1024


def main(settings_file: str, arguments: list[str]) -> None:
    if settings_file == "-":
        settings = _await_orders()
        arguments[2:] = settings["command"]
    else:
        with open(settings_file, "rb") as file:
            settings = marshal.load(file)
        os.unlink(settings_file)
    watch = Watch(**settings["watch"]) if "watch" in settings else None
    log = Log(settings["log"]) if settings.get("log") else None
    endings = Endings(log) if log else None
    if watch:
        _limit_resources(watch.most_tasks)

    def start(argv: list[str], env: dict[str, str]) -> int:
        if "landlock" in settings:
            return _under_landlock(settings["landlock"], log, argv, env)
        if "bubblewrap" in settings:
            return _under_bubblewrap(settings["bubblewrap"], log, argv, env)
        if log and "follow" in settings:
            return _followed(settings["follow"], log, argv, env)
        return _fork(lambda: None, argv, env)

    def look() -> str | None:
        if endings:
            endings.look()
        return watch.look() if watch else None

    exit_code = supervisor.main(arguments, start, look)
    if watch:
        watch.finish()
    if endings:
        with suppress(OSError):
            endings.finish()
    supervisor.leave(exit_code)  # Its threads may be in the middle of a call.


def _await_orders() -> "Settings":
    """As a `supervising.Standby`. The command itself gets no input."""
    try:
        settings: Settings = marshal.load(sys.stdin.buffer)
    except EOFError:
        sys.exit(NOT_CONFINED)
    os.environ.update(settings["env"])
    os.write(0, b".")  # From here on the command may have begun, and is never started again.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return settings


def _fork(confine: "Callable[[], None]", argv: list[str], env: dict[str, str]) -> int:
    if child := os.fork():
        return child
    try:
        os.setpgid(0, 0)
        supervisor.restore_signals()
        confine()
        os.execvpe(argv[0], argv, env)
    except BaseException as error:
        print(f"Cannot start {argv[0]} in the sandbox: {error}.", file=sys.stderr)
    os._exit(NOT_CONFINED)


def _limit_resources(most_tasks: int) -> None:
    """Leave the daemon room to fork, and be the first to be killed when memory runs out."""
    with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")
    soft, hard = resource.getrlimit(resource.RLIMIT_NPROC)
    if hard == resource.RLIM_INFINITY or hard > most_tasks:
        soft = most_tasks if soft == resource.RLIM_INFINITY else min(soft, most_tasks)
        resource.setrlimit(resource.RLIMIT_NPROC, (soft, most_tasks))


def _files(settings: "Settings", log: Log | None) -> "Files":
    from watchbill.sandbox.supervisor.files import Files
    from watchbill.sandbox.supervisor.names import Names

    rules, exceptions, owners, names = settings["files"]
    return Files(rules, exceptions, owners, Names(**names), log, settings.get("shared_memory"))


def _under_bubblewrap(
    settings: "Settings", log: Log | None, argv: list[str], env: dict[str, str]
) -> int:
    (reports, reporting), (blocking, releasing) = os.pipe(), os.pipe()
    ours, theirs = _socket.socketpair()
    has_broker = "files" in settings
    waits = has_broker or settings["ports"]

    def confine() -> None:
        if waits:
            os.dup2(reporting, kernel.INFO_FD)
            os.dup2(blocking, kernel.BLOCK_FD)
        reader, writer = os.pipe()
        os.write(writer, settings["filter"])
        os.close(writer)
        os.dup2(reader, kernel.FILTER_FD)
        if has_broker:
            kernel.forgo_new_rights()
            _send(theirs, kernel.install_filter(settings["questions"]))

    child = _fork(confine, argv, env)
    os.close(reporting)
    theirs.close()
    listener = _receive(ours) if has_broker else None
    _let_one_through(reports, listener)  # Its `execve`, so that it loads while the broker does.
    files = _files(settings, log) if has_broker else None
    if waits and (pid := _first_inside(reports, listener)):
        is_administrator = kernel.is_administrator()
        if not is_administrator:
            with suppress(FileNotFoundError, ProcessLookupError):  # It has failed, and says why.
                kernel.join_owner_of_namespaces(pid)
        if files and listener is not None:
            from watchbill.sandbox.supervisor.entering import serve

            options = {"is_administrator": is_administrator}
            _thread.start_new_thread(serve, (listener, files), options)
        for port in _listen_inside(pid, settings["ports"]) if settings["ports"] else ():
            _thread.start_new_thread(_forward, (port,))
    for end in (reports, blocking, releasing):
        os.close(end)
    return child


def _first_inside(reports: int, listener: int | None) -> int | None:
    """The process that bubblewrap makes. It starts no command yet, so its calls are let through."""
    report = b""
    while b"}" not in report:
        if _let_one_through(reports, listener):
            continue
        if not (more := os.read(reports, 4096)):
            return None
        report += more
    return int(report.partition(b'"child-pid":')[2].split()[0].rstrip(b","))


def _let_one_through(reports: int, listener: int | None) -> bool:
    """Wait for a call of bubblewrap's own. False if there is a report to read first."""
    if listener is None or reports in select.select([reports, listener], [], [])[0]:
        return False
    from watchbill.sandbox.supervisor.request import Request

    with suppress(OSError):
        Request(listener).let_through()
    return True


def _listen_inside(pid: int, ports: tuple[int, ...]) -> list[int]:
    """Listeners in that process's network namespace, which has only a loopback."""
    listeners, working = [], _thread.allocate_lock()

    def listen() -> None:
        try:
            kernel.enter_network_of(pid)
            for port in ports:
                listener = _socket.socket()
                listener.bind(("", port))
                listener.listen(128)
                listeners.append(listener.detach())
        except OSError as error:
            supervisor.say(f"Cannot open the sandbox's ports: {error}.")
        finally:
            working.release()

    working.acquire()
    _thread.start_new_thread(listen, ())
    with working:
        return listeners


def _under_landlock(
    settings: "Settings", log: Log | None, argv: list[str], env: dict[str, str]
) -> int:
    """The broker's thread is confined too, and the command is confined further within that."""
    from watchbill.sandbox.supervisor.broker import Broker

    abi, files = settings["abi"], _files(settings, log)
    ours, theirs = _socket.socketpair()
    reader, writer = os.pipe()

    def confine() -> None:
        kernel.restrict(
            settings["given"],
            unix=abi >= calls.ABI_UNIX_SOCKETS,
            network=kernel.CONNECT_TCP if abi >= calls.ABI_TCP else 0,
            scopes=kernel.SCOPE_ABSTRACT_SOCKETS | kernel.SCOPE_SIGNALS
            if abi >= calls.ABI_SCOPES
            else 0,
        )
        _send(theirs, kernel.install_filter(settings["filter"]))

    def broker() -> None:
        try:
            kernel.restrict(settings["given"])
            kernel.drop_capabilities()
            os.write(writer, str(_fork(confine, argv, env)).encode())
        finally:
            os.close(writer)
        theirs.close()
        if (listener := _receive(ours)) is not None:
            Broker(listener, settings, files).serve()

    _thread.start_new_thread(broker, ())
    if not (started := os.read(reader, 32)):
        raise OSError(0, "Landlock refused its rules")
    return int(started)


def _followed(questions: bytes, log: Log, argv: list[str], env: dict[str, str]) -> int:
    from watchbill.sandbox.supervisor import following

    ours, theirs = _socket.socketpair()

    def ask() -> None:
        try:
            if not kernel.is_administrator():
                kernel.forgo_new_rights()
            _send(theirs, kernel.install_filter(questions))
        except OSError:
            log.add(BLIND, str(time.time_ns()))

    child = _fork(ask, argv, env)
    theirs.close()
    if (listener := _receive(ours)) is not None:
        _thread.start_new_thread(following.serve, (listener, log))
    return child


def _receive(channel: _socket.socket) -> int | None:
    _, extras, _, _ = channel.recvmsg(1, _socket.CMSG_LEN(4))
    return int.from_bytes(extras[0][2], sys.byteorder) if extras else None


def _send(channel: _socket.socket, descriptor: int) -> None:
    packed = descriptor.to_bytes(4, sys.byteorder)
    channel.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, packed)])


def _forward(descriptor: int) -> None:
    """Join each connection to a listener inside with the same port outside."""
    listener = _socket.socket(fileno=descriptor)
    while True:
        with suppress(OSError, RuntimeError):
            accepted, _ = listener._accept()  # type: ignore[attr-defined]
            inner, outer = _socket.socket(fileno=accepted), _socket.socket()
            outer.connect(("127.0.0.1", listener.getsockname()[1]))
            for source, target in ((inner, outer), (outer, inner)):
                target.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
                _thread.start_new_thread(_copy, (source, target))


def _copy(source: _socket.socket, target: _socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(_CHUNK_BYTES):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(_socket.SHUT_WR)
