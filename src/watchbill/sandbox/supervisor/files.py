"""The broker's calls on files.

A path is first pinned: opened with `O_PATH`, which gives no access. The kernel then says what was
reached, that is judged, and the call is made on the pin. So a link that is swapped in meanwhile
changes nothing. An exception cannot be moved, nor can any folder above one. A folder is moved only
if all that it holds could be removed here and made there. Calls are answered one at a time, so the
command cannot add to it meanwhile.
"""

import _thread
import errno
import os
import stat
from contextlib import ExitStack, suppress

from watchbill.sandbox.supervisor import arguments, calls, kernel
from watchbill.sandbox.supervisor.arguments import HERE, NO_FOLLOW, REMOVE_FOLDER
from watchbill.sandbox.supervisor.names import Names
from watchbill.sandbox.supervisor.noting import Log
from watchbill.sandbox.supervisor.request import Request, refused

CHANGING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC

_FOLLOW, _EMPTY_PATH, _EXCHANGE = 0x400, 0x1000, 2


class Files:
    def __init__(
        self,
        rules: dict[str, str],
        exceptions: list[str],
        owners: tuple[str, ...],
        names: Names,
        log: Log | None,
        shared_memory: str | None = None,
    ) -> None:
        """`shared_memory` is the folder that stands for /dev/shm, where none can be mounted."""
        self._shared_memory = shared_memory
        self._rules = rules
        self._above_exceptions = {
            path[:at] for path in exceptions for at, sign in enumerate(path) if sign == "/"
        }
        self._owners = owners
        self._names = names
        self._log = log
        self._user, self._group = os.getuid(), os.getgid()
        self._renameat2 = calls.of_this_machine()[1]["renameat2"]
        self._pins = ExitStack()

    def answers(self, name: str) -> bool:
        return name in arguments.SHAPES

    def answer(self, name: str, request: Request) -> None:
        method = arguments.SHAPES[name][0]
        with self._pins:
            getattr(self, f"_{method}")(request, *map(self._meant, arguments.of(name, request)))
        if method != "open":
            request.succeed()

    def _meant(self, argument: int | str) -> int | str:
        if self._shared_memory and isinstance(argument, str):
            folder, _, name = argument.rpartition("/")
            if folder == "/dev/shm" and self._access(argument) not in ("read", "write"):
                return f"{self._shared_memory}/{name}"
        return argument

    def _open(self, request: Request, path: str, flags: int, mode: int) -> None:
        only_new = flags & os.O_CREAT and flags & os.O_EXCL
        follow = not (flags & os.O_NOFOLLOW or only_new)
        if flags & os.O_CREAT or flags & os.O_TMPFILE == os.O_TMPFILE:
            mode &= ~request.umask()
        try:
            pin, real = self._pin(path, follow)
        except FileNotFoundError:
            if not flags & os.O_CREAT:
                raise
            if follow and os.path.islink(path):
                path = os.path.join(os.path.dirname(path), os.readlink(path))
                path = arguments.as_the_caller_means(request, path)
                return self._open(request, path, flags, mode)
            return _give(request, self._entry(path), flags | os.O_NOFOLLOW, mode)
        if only_new:
            raise FileExistsError(errno.EEXIST, "exists")
        if _is_own_memory(pin, real):
            raise refused()
        access = self._access(real)
        kind = os.stat(pin).st_mode
        if flags & os.O_CREAT and stat.S_ISDIR(kind):
            raise IsADirectoryError(errno.EISDIR, "a folder")
        if real == "/dev/tty":
            pin = request.terminal()
        if access == "hidden":
            if flags & CHANGING or not stat.S_ISREG(kind):
                raise refused()
            # It reads as empty, since an error would stop every program that loads a .env file.
            with suppress(OSError):
                os.write(2, os.fsencode(f"{real}: Permission denied\n"))
            pin = os.devnull
        elif flags & CHANGING:
            if access not in (None, "write"):
                raise refused()
            self._note(real)
        flags &= ~(os.O_NOFOLLOW | os.O_CREAT)
        if not stat.S_ISFIFO(kind):
            return _give(request, pin, flags, mode)
        pins = self._pins.pop_all()

        def wait_for_the_other_end(request: Request) -> None:
            with pins:
                _give(request, pin, flags, mode)

        _thread.start_new_thread(request.attempt, (wait_for_the_other_end,))
        return None

    def _truncate(self, request: Request, path: str) -> None:
        os.truncate(self._changeable(path), request.words[1])

    def _mkdir(self, request: Request, path: str, mode: int) -> None:
        if os.path.lexists(path):  # `mkdir -p` expects this error before any other.
            raise FileExistsError(errno.EEXIST, "exists")
        os.mkdir(self._entry(path), mode & ~request.umask())

    def _mknod(self, request: Request, path: str, mode: int) -> None:
        os.mknod(self._entry(path), mode & ~request.umask())

    def _unlink(self, request: Request, path: str, flags: int) -> None:
        os.lstat(path)
        (os.rmdir if flags & REMOVE_FOLDER else os.unlink)(self._entry(path, whole=True))

    def _rename(self, request: Request, old: str, new: str, flags: int) -> None:
        (source, was), (target, becomes) = self._place(old), self._place(new)
        moved = below(source) + (below(target) if flags & _EXCHANGE else [])
        paths = [(top + name, is_link) for name, is_link in moved for top in (was, becomes)]
        for real, is_link in paths:
            self._require_free(real, whole=True, is_link=is_link)
        for real, _ in paths:
            self._note(real)
        ends = (HERE, os.fsencode(source), HERE, os.fsencode(target))
        kernel.call("syscall", self._renameat2, *ends, flags)

    def _link(self, request: Request, old: str, new: str, flags: int) -> None:
        source = self._changeable(old, follow=bool(flags & (_FOLLOW | _EMPTY_PATH)))
        target = self._entry(new, whole=True, is_link=stat.S_ISLNK(os.stat(source).st_mode))
        kernel.call("linkat", HERE, source.encode(), HERE, os.fsencode(target), _FOLLOW)

    def _symlink(self, request: Request, path: str) -> None:
        os.symlink(request.text(0), self._entry(path, whole=True, is_link=True))

    def _chmod(self, request: Request, path: str, mode: int) -> None:
        """Closed, a folder would keep what it holds from being covered for the next command."""
        pin = self._changeable(path)
        if os.readlink(pin) in self._above_exceptions and ~mode & (stat.S_IRUSR | stat.S_IXUSR):
            raise refused()
        os.chmod(pin, mode)

    def _chown(self, request: Request, path: str, user: int, group: int, flags: int) -> None:
        # In the user namespace that the broker may since have joined, it has other numbers.
        user = os.getuid() if user == self._user else user
        group = os.getgid() if group == self._group else group
        os.chown(self._changeable(path, follow=not flags & NO_FOLLOW), user, group)

    def _utime(self, request: Request, path: str, flags: int) -> None:
        times = request.memory(2, 32).ljust(32, b"\0") if request.words[2] else None
        pin = self._changeable(path, follow=not flags & NO_FOLLOW)
        kernel.call("utimensat", HERE, pin.encode(), times, 0)

    def _pin(self, path: str, follow: bool = True) -> tuple[str, str]:
        """A path that will go on meaning this very file, and where the file really is."""
        descriptor = os.open(path, os.O_PATH | (0 if follow else os.O_NOFOLLOW))
        self._pins.callback(os.close, descriptor)
        pin = f"self/fd/{descriptor}"
        return pin, os.readlink(pin).removesuffix(" (deleted)")

    def _changeable(self, path: str, follow: bool = True) -> str:
        pin, real = self._pin(path, follow)
        if self._access(real) != "write" and real.startswith("/") and os.stat(pin).st_nlink:
            raise refused()
        if self._access(real) == "hidden":
            raise refused()
        self._note(real)
        return pin

    def _place(self, path: str) -> tuple[str, str]:
        """A name in its pinned folder, and where that really is."""
        folder, name = os.path.split(path.rstrip("/"))
        pin, real = self._pin(f"{folder}/")
        return f"{pin}/{name}", os.path.join(real, name)

    def _entry(self, path: str, whole: bool = False, is_link: bool = False) -> str:
        """A name that may be made or removed; `whole` with all that could lie beneath it."""
        pinned, real = self._place(path)
        self._require_free(real, whole, is_link)
        self._note(real)
        return pinned

    def _require_free(self, real: str, whole: bool, is_link: bool) -> None:
        if self._access(real, is_link) != "write" or (whole and real in self._above_exceptions):
            raise refused()

    def _access(self, real: str, is_link: bool = False) -> str | None:
        given = self._given(real)
        access = self._rules.get(given)
        is_kept = access == "write" and self._names.protect(real, given, is_link=is_link)
        return "read" if is_kept else access

    def _given(self, real: str) -> str:
        while real and real not in self._rules:
            real = real.rpartition("/")[0]
        return real or "/"

    def _note(self, real: str) -> None:
        if self._log and self._given(real) in self._owners:
            self._log.begin(real)


def below(path: str) -> list[tuple[str, bool]]:
    """What to add to a path to name itself and each thing in it, and whether that is a link."""
    kind = os.lstat(path).st_mode
    found = [("", stat.S_ISLNK(kind))]
    folders = [""] if stat.S_ISDIR(kind) else []
    while folders:
        with os.scandir(path + (folder := folders.pop())) as entries:
            for entry in entries:
                found.append((f"{folder}/{entry.name}", entry.is_symlink()))
                if entry.is_dir(follow_symlinks=False):
                    folders.append(found[-1][0])
    return found


def _is_own_memory(pin: str, real: str) -> bool:
    """The kernel lets the broker read its own process, as it would not let the command."""
    folder, name = os.path.split(real)
    if name not in ("environ", "mem") or os.stat(pin).st_dev != os.stat("self").st_dev:
        return False
    return os.path.exists(f"self/task/{os.path.basename(folder)}")


def _give(request: Request, path: str, flags: int, mode: int) -> None:
    opened = os.open(path, flags | os.O_NOCTTY, mode)
    request.give(opened, close_on_exec=bool(flags & os.O_CLOEXEC))
