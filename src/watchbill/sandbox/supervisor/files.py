"""The broker's calls on files.

A path is first pinned: opened with `O_PATH`, which gives no access. The kernel then says what was
reached, that is judged, and the call is made on the pin. So a link that is swapped in meanwhile
changes nothing. An exception cannot be moved, nor can any folder above one.
"""

import _thread
import errno
import os
import stat
from contextlib import ExitStack, suppress

from watchbill.sandbox.supervisor import calls, kernel
from watchbill.sandbox.supervisor.request import Request, refused

_HERE, _NO_FOLLOW, _REMOVE_FOLDER, _FOLLOW, _EMPTY_PATH = -100, 0x100, 0x200, 0x400, 0x1000
_CHANGING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC
_OWN = {
    "/dev/stdin": "fd/0",
    "/dev/stdout": "fd/1",
    "/dev/stderr": "fd/2",
    "/dev/fd": "fd",
    "/proc/self": "",
    "/proc/thread-self": "",
}
"""Paths that would mean the broker's own process."""

_SHAPES = {
    # A call, the method that makes it, and its arguments. A path is a string: the positions of its
    # folder's descriptor and of its text, with a dash for none. A constant is in a tuple.
    "open": ("open", "-0", 1, 2),
    "openat": ("open", "01", 2, 3),
    "creat": ("open", "-0", (os.O_CREAT | os.O_WRONLY | os.O_TRUNC,), 1),
    "truncate": ("truncate", "-0"),
    "mkdir": ("mkdir", "-0", 1),
    "mkdirat": ("mkdir", "01", 2),
    "mknod": ("mknod", "-0", 1),
    "mknodat": ("mknod", "01", 2),
    "rmdir": ("unlink", "-0", (_REMOVE_FOLDER,)),
    "unlink": ("unlink", "-0", (0,)),
    "unlinkat": ("unlink", "01", 2),
    "rename": ("rename", "-0", "-1", (0,)),
    "renameat": ("rename", "01", "23", (0,)),
    "renameat2": ("rename", "01", "23", 4),
    "link": ("link", "-0", "-1", (0,)),
    "linkat": ("link", "01", "23", 4),
    "symlink": ("symlink", "-1"),
    "symlinkat": ("symlink", "12"),
    "chmod": ("chmod", "-0", 1),
    "fchmod": ("chmod", "0-", 1),
    "fchmodat": ("chmod", "01", 2),
    "chown": ("chown", "-0", 1, 2, (0,)),
    "lchown": ("chown", "-0", 1, 2, (_NO_FOLLOW,)),
    "fchown": ("chown", "0-", 1, 2, (0,)),
    "fchownat": ("chown", "01", 2, 3, 4),
    "utimensat": ("utime", "01", 3),
}


class Files:
    def __init__(self, rules: dict[str, str], exceptions: list[str]) -> None:
        self._rules = rules
        self._exceptions = exceptions
        self._renameat2 = calls.of_this_machine()[1]["renameat2"]
        self._pins = ExitStack()

    def answers(self, name: str) -> bool:
        return name in _SHAPES

    def answer(self, name: str, request: Request) -> None:
        method, *shape = _SHAPES[name]
        arguments = [_argument(request, each) for each in shape]
        with self._pins:
            getattr(self, f"_{method}")(request, *arguments)
        if method != "open":
            request.succeed()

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
                path = os.path.realpath(path)
            return _give(request, self._entry(path), flags | os.O_NOFOLLOW, mode)
        if only_new:
            raise FileExistsError(errno.EEXIST, "exists")
        access = self._access(real)
        kind = os.stat(pin).st_mode
        if access == "hidden":
            if flags & _CHANGING or not stat.S_ISREG(kind):
                raise refused()
            # It reads as empty, since an error would stop every program that loads a .env file.
            with suppress(OSError):
                os.write(2, os.fsencode(f"{real}: Permission denied\n"))
            pin = os.devnull
        elif flags & _CHANGING and access not in (None, "write"):
            raise refused()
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
        (os.rmdir if flags & _REMOVE_FOLDER else os.unlink)(self._entry(path, whole=True))

    def _rename(self, request: Request, old: str, new: str, flags: int) -> None:
        source, target = (os.fsencode(self._entry(path, whole=True)) for path in (old, new))
        kernel.call("syscall", self._renameat2, _HERE, source, _HERE, target, flags)

    def _link(self, request: Request, old: str, new: str, flags: int) -> None:
        source = self._changeable(old, follow=bool(flags & (_FOLLOW | _EMPTY_PATH)))
        kernel.call("linkat", _HERE, source.encode(), _HERE, os.fsencode(self._entry(new)), _FOLLOW)

    def _symlink(self, request: Request, path: str) -> None:
        os.symlink(request.text(0), self._entry(path, whole=True))

    def _chmod(self, request: Request, path: str, mode: int) -> None:
        os.chmod(self._changeable(path), mode)

    def _chown(self, request: Request, path: str, user: int, group: int, flags: int) -> None:
        os.chown(self._changeable(path, follow=not flags & _NO_FOLLOW), user, group)

    def _utime(self, request: Request, path: str, flags: int) -> None:
        times = request.memory(2, 32).ljust(32, b"\0") if request.words[2] else None
        pin = self._changeable(path, follow=not flags & _NO_FOLLOW)
        kernel.call("utimensat", _HERE, pin.encode(), times, 0)

    def _pin(self, path: str, follow: bool = True) -> tuple[str, str]:
        """A path that will go on meaning this very file, and where the file really is."""
        descriptor = os.open(path, os.O_PATH | (0 if follow else os.O_NOFOLLOW))
        self._pins.callback(os.close, descriptor)
        pin = f"/proc/self/fd/{descriptor}"
        return pin, os.readlink(pin).removesuffix(" (deleted)")

    def _changeable(self, path: str, follow: bool = True) -> str:
        pin, real = self._pin(path, follow)
        if self._access(real) != "write" and real.startswith("/") and os.stat(pin).st_nlink:
            raise refused()
        if self._access(real) == "hidden":
            raise refused()
        return pin

    def _entry(self, path: str, whole: bool = False) -> str:
        """A name that may be made or removed, in its pinned folder; `whole` with all beneath it."""
        folder, name = os.path.split(path.rstrip("/"))
        pin, real = self._pin(f"{folder}/")
        real = os.path.join(real, name)
        if self._access(real) != "write":
            raise refused()
        if whole and any(each.startswith(f"{real}/") for each in self._exceptions):
            raise refused()
        return f"{pin}/{name}"

    def _access(self, real: str) -> str | None:
        while real and real not in self._rules:
            real = real.rpartition("/")[0]
        return self._rules.get(real or "/")


def _give(request: Request, path: str, flags: int, mode: int) -> None:
    opened = os.open(path, flags | os.O_NOCTTY, mode)
    request.give(opened, close_on_exec=bool(flags & os.O_CLOEXEC))


def _argument(request: Request, shape: object) -> int | str:
    if isinstance(shape, int):
        return request.integer(shape)
    if isinstance(shape, tuple):
        return int(shape[0])
    folder_at, text_at = list(str(shape))
    folder = _HERE if folder_at == "-" else request.integer(int(folder_at))
    has_text = text_at != "-" and request.words[int(text_at)]
    return _as_the_caller_means(request, folder, request.text(int(text_at)) if has_text else "")


def _as_the_caller_means(request: Request, folder: int, path: str) -> str:
    if not path.startswith("/"):
        if not path and folder == _HERE:
            raise FileNotFoundError(errno.ENOENT, "empty")
        start = f"/proc/{request.pid}/{'cwd' if folder == _HERE else f'fd/{folder}'}"
        return f"{start}/{path}" if path else start
    for own, part in _OWN.items():
        if path == own or path.startswith(f"{own}/"):
            pid = request.pid if "thread" in own else request.process()
            return f"/proc/{pid}/{part}{path[len(own) :]}"
    return path
