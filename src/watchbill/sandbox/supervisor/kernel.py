"""The calls with which a Linux thread gives up rights for good. Python has none of them."""

import ctypes
import errno
import os
import stat
import struct
from contextlib import suppress

from watchbill.sandbox.supervisor import calls

FILTER_FD, INFO_FD, BLOCK_FD = 20, 21, 22
"""Where bubblewrap reads its seccomp filter, reports its child, and waits to be let go on."""
FILE_CAPABILITIES = {"CAP_CHOWN": 0, "CAP_DAC_OVERRIDE": 1, "CAP_FOWNER": 3}

SCOPE_ABSTRACT_SOCKETS, SCOPE_SIGNALS = 1, 2
CONNECT_TCP = 2

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_FOLDER = 1, 2, 4, 8
_MAKE_DEVICE = 1 << 6 | 1 << 11
_TRUNCATE, _RESOLVE_UNIX = 1 << 14, 1 << 16
_ALL = (1 << 15) - 1
_OF_A_FILE = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446

_PR_SET_NO_NEW_PRIVS, _NS_GET_USERNS = 38, 0xB701
_CLONE_FS = 0x200
_CAPABILITY_VERSION, _CAP_SYS_ADMIN = 0x20080522, 21
SET_FILTER, NEW_LISTENER, _WAIT_KILLABLE = 1, 1 << 3, 1 << 5
_SET_LISTENER_FLAGS, _WAKE_ON_THIS_CPU = 0x40082104, 1

_libc = ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: object) -> int:
    """A function of the C library that sets `errno`."""
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result: int = getattr(_libc, function)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def landlock_abi() -> int:
    try:
        return call("syscall", _CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def restrict(
    given: list[tuple[str, bool]] | None, *, unix: bool = False, network: int = 0, scopes: int = 0
) -> None:
    """Enter a Landlock domain with only these paths, each writable or not. None leaves files be."""
    handled = 0 if given is None else _ALL | (_RESOLVE_UNIX if unix else 0)
    attributes = struct.pack("QQQ", handled, network, scopes)
    ruleset = call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    for path, writable in given or ():
        try:
            target = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except OSError:
            continue
        rights = _ALL & ~_MAKE_DEVICE if writable else _EXECUTE | _READ_FILE | _READ_FOLDER
        if not stat.S_ISDIR(os.fstat(target).st_mode):
            rights &= _OF_A_FILE
        call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, target), 0)
        os.close(target)
    forgo_new_rights()
    call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def join_owner_of_namespaces(pid: int) -> None:
    """So that threads may enter them. It must be done while this process has only one."""
    call("setns", call("ioctl", os.open(f"/proc/{pid}/ns/net", os.O_RDONLY), _NS_GET_USERNS), 0)


def enter_network_of(pid: int) -> None:
    """For this thread alone."""
    call("setns", os.open(f"/proc/{pid}/ns/net", os.O_RDONLY), 0)


def enter_mounts_of(pid: int) -> None:
    """For this thread alone, whose current folder becomes the /proc that it leaves behind."""
    proc, mounts = os.open("/proc", os.O_PATH), os.open(f"/proc/{pid}/ns/mnt", os.O_RDONLY)
    call("unshare", _CLONE_FS)
    call("setns", mounts, 0)
    os.fchdir(proc)


def forgo_new_rights() -> None:
    call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)


def is_administrator() -> bool:
    return bool(_capabilities()[0] >> _CAP_SYS_ADMIN & 1)


def drop_capabilities(*, keep_those_over_files: bool = True) -> None:
    """Root keeps only its rights over other users' files."""
    kept = _capabilities()[0] & sum(1 << bit for bit in FILE_CAPABILITIES.values())
    kept = kept if keep_those_over_files else 0
    call("capset", _capability_header(), struct.pack("6I", kept, kept, 0, 0, 0, 0))


def install_filter(program: bytes) -> int:
    """Returns the descriptor on which the calls that it asks about arrive."""
    buffer = ctypes.create_string_buffer(program)
    described = struct.pack("HP", len(program) // 8, ctypes.addressof(buffer))
    number = calls.of_this_machine()[1]["seccomp"]
    try:
        listener = call("syscall", number, SET_FILTER, NEW_LISTENER | _WAIT_KILLABLE, described)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        listener = call("syscall", number, SET_FILTER, NEW_LISTENER, described)  # Before 5.19.
    with suppress(OSError):  # From Linux 6.6. It makes each answer several times as quick.
        call("ioctl", listener, _SET_LISTENER_FLAGS, _WAKE_ON_THIS_CPU)
    return listener


def _capability_header() -> object:
    return ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITY_VERSION, 0))


def _capabilities() -> tuple[int, ...]:
    sets = ctypes.create_string_buffer(24)
    call("capget", _capability_header(), sets)
    return struct.unpack("6I", sets.raw)
