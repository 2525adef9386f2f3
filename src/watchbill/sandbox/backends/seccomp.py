"""Seccomp filters: the system calls that are refused outright, or put to the supervisor's broker.

A filter sees only a call's number and registers. The first line that fits decides, and a call that
none fits is allowed.
"""

import errno
import socket
import struct
import termios
from collections.abc import Iterable, Iterator
from functools import cache
from os import O_CREAT, O_RDWR, O_TRUNC, O_WRONLY

from watchbill.sandbox.supervisor import calls, kernel

Test = tuple[int, int, int]
"""An argument's position, a mask, and the value that the masked argument must have."""
Line = tuple[str, int, *tuple[Test, ...]]

_ALLOW, _ASK, _ERROR = 0x7FFF0000, 0x7FC00000, 0x00050000
_DENY, _ABSENT, _PRETEND = _ERROR | errno.EACCES, _ERROR | errno.ENOSYS, _ERROR
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16
_WHOLE, _SOCKET_KIND = 0xFFFFFFFF, 0xF
_OTHER_ABI = 0x40000000
_FIRST_UNKNOWN_CALL = 452

_AF_NETLINK, _O_PATH, _MSG_FASTOPEN, _PR_SET_DUMPABLE = 16, 0o10000000, 0x20000000, 4
_SET_OWNER = {"fcntl": (8, 15), "ioctl": (0x8901, 0x8902)}
_INTERNET = (socket.AF_INET, socket.AF_INET6)


@cache
def for_namespaces(*, has_broker: bool) -> bytes:
    """What namespaces leave open: the account's keyrings, and sockets to a hypervisor."""
    families = (socket.AF_UNIX, _AF_NETLINK, *_INTERNET)
    sockets = [("socket", _ALLOW, _is(0, family)) for family in families]
    lines = [*_always(), *sockets, ("socket", _DENY)]
    if has_broker:
        return _assemble([*lines, *_past_the_broker()], _FIRST_UNKNOWN_CALL)
    return _assemble(lines, _OTHER_ABI)


@cache
def for_the_broker() -> bytes:
    """Bubblewrap itself runs under this, so what is refused outright is in the other filter."""
    return _assemble([("execve", _ASK), *_attributes(), *_names(reading=False)], _OTHER_ABI, _ALLOW)


@cache
def for_following() -> bytes:
    listening = (_is(0, kernel.SET_FILTER), (1, kernel.NEW_LISTENER, kernel.NEW_LISTENER))
    lines: list[Line] = [("execve", _ASK), ("seccomp", _ASK, *listening), ("utimensat", _ASK)]
    return _assemble([*lines, *_names(reading=False)], _OTHER_ABI, _ALLOW)


@cache
def for_landlock(abi: int, *, hides: bool) -> bytes:
    """What Landlock of that version leaves open. Calls newer than this list are absent."""
    lines = [
        *_always(),
        *_sockets(abi),
        *_other_processes(abi),
        *_past_the_broker(),
        *_attributes(),
        *_names(reading=hides),
    ]
    return _assemble(lines, _FIRST_UNKNOWN_CALL)


def _always() -> Iterator[Line]:
    yield from _each("add_key request_key keyctl io_uring_setup", _ABSENT)
    yield "ioctl", _DENY, _is(1, termios.TIOCSTI)


def _sockets(abi: int) -> Iterator[Line]:
    yield "socket", _ALLOW, _is(0, _AF_NETLINK), _is(2, 0)
    if abi >= calls.ABI_UNIX_SOCKETS:
        yield "socket", _ALLOW, _is(0, socket.AF_UNIX)
    else:  # One of a pair of datagram sockets can send to any other.
        for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET):
            yield "socketpair", _ALLOW, (1, _SOCKET_KIND, kind)
        yield "socketpair", _DENY
    stream = (1, _SOCKET_KIND, socket.SOCK_STREAM)
    for family in _INTERNET:
        yield from (("socket", _ASK, _is(0, family), stream, _is(2, p)) for p in (0, 6))
    yield "socket", _DENY
    yield "connect", _ASK
    for name, flags in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):
        yield name, _DENY, (flags, _MSG_FASTOPEN, _MSG_FASTOPEN)


def _other_processes(abi: int) -> Iterator[Line]:
    yield from _each("shmget shmat shmctl semget semop semtimedop semctl", _ABSENT)
    yield from _each("msgget msgsnd msgrcv msgctl mq_open mq_unlink", _ABSENT)
    for name in ("prlimit64", "sched_setaffinity", "sched_setscheduler", "sched_setattr"):
        yield name, _ALLOW, _is(0, 0)
        yield name, _ASK
    for name, one_process in (("setpriority", 0), ("ioprio_set", 1)):
        yield name, _ALLOW, _is(0, one_process), _is(1, 0)
        yield name, _DENY
    if abi < calls.ABI_SCOPES:
        yield from _each("kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo", _ASK)
        yield "pidfd_send_signal", _ABSENT
        for name, requests in _SET_OWNER.items():  # These have the kernel send the signal.
            yield from ((name, _DENY, _is(1, request)) for request in requests)


def _past_the_broker() -> Iterator[Line]:
    """Other ways to change a file, and ways to give a folder a second path."""
    yield from _each("openat2 utime utimes futimesat", _ABSENT)
    yield from _each(
        "setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr", _ERROR | errno.ENOTSUP
    )
    yield from _each("mount chroot open_tree move_mount fsopen", _ERROR | errno.EPERM)
    # Otherwise the broker could not read the arguments of this process's calls.
    yield "prctl", _PRETEND, _is(0, _PR_SET_DUMPABLE)


def _attributes() -> list[Line]:
    return _each("chmod fchmod fchmodat chown lchown fchown fchownat utimensat", _ASK)


def _names(*, reading: bool) -> Iterator[Line]:
    for name, flags in (("open", 1), ("openat", 2)):
        yield name, _ALLOW, (flags, _O_PATH, _O_PATH)
        if not reading:
            yield name, _ALLOW, (flags, O_WRONLY | O_RDWR | O_CREAT | O_TRUNC, 0)
    yield from _each("open openat creat truncate mkdir mkdirat mknod mknodat rmdir unlink", _ASK)
    yield from _each("unlinkat rename renameat renameat2 link linkat symlink symlinkat", _ASK)


def _is(position: int, value: int) -> Test:
    return position, _WHOLE, value


def _each(names: str, action: int) -> list[Line]:
    return [(name, action) for name in names.split()]


def _assemble(lines: Iterable[Line], first_unknown: int, unknown: int = _ABSENT) -> bytes:
    architecture, numbers = calls.of_this_machine()
    program = [
        (_LOAD, 0, 0, _ARCHITECTURE),
        (_IF_EQUAL, 0, 2, architecture),
        (_LOAD, 0, 0, _NUMBER),
        (_IF_AT_LEAST, 0, 1, first_unknown),
        (_RETURN, 0, 0, unknown),
    ]
    for name, action, *tests in lines:
        if name not in numbers:
            continue
        program += [(_LOAD, 0, 0, _NUMBER), (_IF_EQUAL, 0, 3 * len(tests) + 1, numbers[name])]
        for done, (position, mask, value) in enumerate(tests, start=1):
            program += [
                (_LOAD, 0, 0, _ARGUMENTS + 8 * position),
                (_AND, 0, 0, mask),
                (_IF_EQUAL, 0, 3 * (len(tests) - done) + 1, value),
            ]
        program.append((_RETURN, 0, 0, action))
    program.append((_RETURN, 0, 0, _ALLOW))
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)
