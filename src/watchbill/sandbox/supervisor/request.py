"""One system call that waits for the broker's answer. See seccomp_unotify(2).

The current folder must be this machine's /proc.
"""

import ctypes
import errno
import os
import select
import struct
from contextlib import suppress

from watchbill.sandbox.supervisor import kernel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

_RECEIVE, _SEND, _IS_VALID, _ADD_FD = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103
_CONTINUE = 1
_AT_THIS_NUMBER, _AS_THE_ANSWER = 1, 2
_PATH_BYTES = 4096


def refused() -> OSError:
    return PermissionError(errno.EACCES, "refused by the sandbox")


class Request:
    def __init__(self, listener: int, *, has_own_proc: bool = False) -> None:
        """Waits for the next call."""
        self._depth = int(has_own_proc)
        received = ctypes.create_string_buffer(80)
        kernel.call("ioctl", listener, _RECEIVE, received)
        self._listener = listener
        self._id, self.pid, _, self.number, _, _, *self.words = struct.unpack("QIIiIQ6Q", received)

    @classmethod
    def all_from(cls, listener: int, *, has_own_proc: bool = False) -> "Iterator[Request]":
        poll = select.poll()
        poll.register(listener)
        while True:
            try:
                yield cls(listener, has_own_proc=has_own_proc)
            except OSError:  # The caller has gone.
                if any(events & select.POLLHUP for _, events in poll.poll(0)):
                    return

    def attempt(self, answer: "Callable[[Request], None]") -> None:
        """Whatever goes wrong in answering, the call fails."""
        try:
            answer(self)
        except Exception as error:
            with suppress(OSError):
                self._send(-(getattr(error, "errno", None) or errno.EACCES), 0)

    def integer(self, position: int) -> int:
        return ctypes.c_int(self.words[position]).value

    def memory(self, position: int, size: int) -> bytes:
        """Up to `size` bytes from where an argument points."""
        buffer = ctypes.create_string_buffer(size)
        ours = struct.pack("QQ", ctypes.addressof(buffer), size)
        theirs = struct.pack("QQ", self.words[position], size)
        read = kernel.call("process_vm_readv", self.pid, ours, 1, theirs, 1, 0)
        # The caller may have ended, and its pid have gone to another process.
        kernel.call("ioctl", self._listener, _IS_VALID, struct.pack("Q", self._id))
        return buffer.raw[:read]

    def text(self, position: int) -> str:
        text, ended, _ = self.memory(position, _PATH_BYTES).partition(b"\0")
        if not ended:
            raise OSError(errno.ENAMETOOLONG, "no end")
        return os.fsdecode(text)

    def flags_of(self, descriptor: int) -> int:
        return int(self._field(f"fdinfo/{descriptor}", b"flags:")[0], 8)

    def umask(self) -> int:
        return int(self._field("status", b"\nUmask:")[0], 8)

    def number_in_proc(self, *, of_thread: bool) -> int:
        """As the /proc that the caller sees has it. `pid` is that of the thread, outside."""
        return int(self._field("status", b"\nNSpid:" if of_thread else b"\nNStgid:")[self._depth])

    def terminal(self) -> str:
        with open(f"{self.pid}/stat", "rb") as status:
            device = int(status.read().rpartition(b")")[2].split()[4])
        if not device:
            raise OSError(errno.ENXIO, "it has none")
        return f"/dev/pts/{os.minor(device)}"

    def succeed(self) -> None:
        self._send(0, 0)

    def let_through(self) -> None:
        self._send(0, _CONTINUE)

    def give(self, descriptor: int, *, close_on_exec: bool) -> None:
        """Answer with a descriptor, and close it here."""
        self._add(_AS_THE_ANSWER, descriptor, 0, close_on_exec)

    def replace(self, theirs: int, descriptor: int, close_on_exec: bool) -> None:
        self._add(_AT_THIS_NUMBER, descriptor, theirs, close_on_exec)
        self.succeed()

    def _add(self, how: int, descriptor: int, number: int, close_on_exec: bool) -> None:
        flags = os.O_CLOEXEC if close_on_exec else 0
        try:
            addition = struct.pack("QIIII", self._id, how, descriptor, number, flags)
            kernel.call("ioctl", self._listener, _ADD_FD, addition)
        finally:
            os.close(descriptor)

    def _send(self, error: int, flags: int) -> None:
        kernel.call("ioctl", self._listener, _SEND, struct.pack("QqiI", self._id, 0, error, flags))

    def _field(self, file: str, label: bytes) -> list[bytes]:
        with open(f"{self.pid}/{file}", "rb") as lines:
            return lines.read().partition(label)[2].partition(b"\n")[0].split()
