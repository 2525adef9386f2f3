"""The broker: it answers the system calls about which Landlock alone cannot decide.

- A call whose arguments lie in memory is never checked and then let through, because another thread
  could change them in between. The broker copies them, and makes the call itself.
- Its own thread is in a Landlock domain with the command's paths. So a mistake here cannot give
  more than that allowlist: the broker only takes away.
- Every TCP socket is made here and bound to the loopback device, which a command cannot undo.
"""

import _socket
import _thread
import errno
import os
import struct
from contextlib import suppress

from watchbill.sandbox.supervisor import calls
from watchbill.sandbox.supervisor.files import Files
from watchbill.sandbox.supervisor.request import Request, refused

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LOOPBACK = {
    _socket.AF_INET: (slice(4, 8), (b"\x7f\0\0\1", bytes(4))),
    _socket.AF_INET6: (slice(8, 24), (bytes(15) + b"\1", bytes(10) + b"\xff\xff\x7f\0\0\1")),
}
_LISTENING = "0A"
_CONNECT_SECONDS = 5


class Broker:
    def __init__(self, listener: int, settings: "dict[str, Any]", files: Files) -> None:
        self._listener = listener
        self._names = {number: name for name, number in calls.of_this_machine()[1].items()}
        self._files = files
        self._ports = settings["ports"]
        self._has_unix_sockets = settings["abi"] >= calls.ABI_UNIX_SOCKETS
        self._sockets: set[int] = set()

    def serve(self) -> None:
        os.umask(0)  # Each caller's own is applied.
        os.chdir("/proc")
        for request in Request.all_from(self._listener):
            request.attempt(self._answer)

    def _answer(self, request: Request) -> None:
        name = self._names[request.number]
        if self._files.answers(name):
            self._files.answer(name, request)
        elif name == "socket":
            family, kind = request.integer(0), request.integer(1)
            made = self._socket(family)
            made.setblocking(not kind & _socket.SOCK_NONBLOCK)
            request.give(made.detach(), close_on_exec=bool(kind & _socket.SOCK_CLOEXEC))
        elif name == "connect":
            self._connect(request)
        elif _is_ours(request.integer(0), request.pid):  # All the others name a process.
            request.let_through()
        else:
            raise OSError(errno.EPERM, "not a process of the sandbox")

    def _socket(self, family: int) -> _socket.socket:
        made = _socket.socket(family)
        made.setsockopt(_socket.SOL_SOCKET, _socket.SO_BINDTODEVICE, b"lo")
        self._sockets.add(os.fstat(made.fileno()).st_ino)
        return made

    def _connect(self, request: Request) -> None:
        address = request.memory(1, min(max(request.integer(2), 0), 128)).ljust(28, b"\0")
        (family,), (port,) = struct.unpack_from("H", address), struct.unpack_from("!H", address, 2)
        if family not in _LOOPBACK:
            if not self._has_unix_sockets:
                raise refused()
            request.let_through()  # Landlock refuses all TCP, and the sockets of others.
            return
        where, allowed = _LOOPBACK[family]
        if address[where] not in allowed:
            raise OSError(errno.ENETUNREACH, "outside the sandbox")
        is_given = port in self._ports and address[where].endswith(b"\x7f\0\0\1")
        if not is_given and not self._listens_inside(port):
            raise OSError(errno.ECONNREFUSED, "outside the sandbox")
        target = (_socket.inet_ntop(family, address[where]), port)

        def connect(request: Request) -> None:
            flags = request.flags_of(request.integer(0))
            made = self._socket(family)
            made.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
            made.settimeout(_CONNECT_SECONDS)
            made.connect(target)
            made.setblocking(not flags & os.O_NONBLOCK)
            request.replace(request.integer(0), made.detach(), bool(flags & os.O_CLOEXEC))

        _thread.start_new_thread(request.attempt, (connect,))

    def _listens_inside(self, port: int) -> bool:
        listeners = set()
        for table in ("/proc/net/tcp", "/proc/net/tcp6"):
            with suppress(FileNotFoundError), open(table) as rows:
                for row in map(str.split, rows):
                    if row[3] == _LISTENING and row[1].endswith(f":{port:04X}"):
                        listeners.add(int(row[9]))
        return bool(listeners) and listeners <= self._sockets


def _is_ours(target: int, caller: int) -> bool:
    """Whether a process, or a group if it is negative, descends from the supervisor."""
    supervisor = os.getpid()
    if target == -1 or -target == supervisor:
        return False
    if target == 0:
        return os.getpgid(caller) != supervisor
    if target < 0 and not os.path.exists(f"/proc/{-target}"):  # The group's leader has ended.
        return any(_is_ours(pid, caller) for pid in _members(-target))
    pid = abs(target)
    while pid > 1:
        try:
            with open(f"/proc/{pid}/stat", "rb") as status:
                pid = int(status.read().rpartition(b")")[2].split()[1])
        except FileNotFoundError:
            raise ProcessLookupError(errno.ESRCH, "no such process") from None
        if pid == supervisor:
            return True
    return False


def _members(group: int) -> list[int]:
    members = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            if os.getpgid(int(name)) == group:
                members.append(int(name))
    if not members:
        raise ProcessLookupError(errno.ESRCH, "no such group")
    return members
