"""The arguments of the calls on files. A path is made to mean here what it means to the caller.

The current folder must be this machine's /proc, which a sandbox with its own does not show.
"""

import errno
import os

from watchbill.sandbox.supervisor.request import Request

HERE, NO_FOLLOW, REMOVE_FOLDER = -100, 0x100, 0x200
_OWN = {
    "/dev/stdin": "fd/0",
    "/dev/stdout": "fd/1",
    "/dev/stderr": "fd/2",
    "/dev/fd": "fd",
    "/proc/self": "",
    "/proc/thread-self": "",
}
"""Paths that would mean the broker's own process."""

SHAPES = {
    # A call, what it does, and its arguments. A path is a string: the positions of its folder's
    # descriptor and of its text, with a dash for none. A constant is in a tuple.
    "open": ("open", "-0", 1, 2),
    "openat": ("open", "01", 2, 3),
    "creat": ("open", "-0", (os.O_CREAT | os.O_WRONLY | os.O_TRUNC,), 1),
    "truncate": ("truncate", "-0"),
    "mkdir": ("mkdir", "-0", 1),
    "mkdirat": ("mkdir", "01", 2),
    "mknod": ("mknod", "-0", 1),
    "mknodat": ("mknod", "01", 2),
    "rmdir": ("unlink", "-0", (REMOVE_FOLDER,)),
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
    "lchown": ("chown", "-0", 1, 2, (NO_FOLLOW,)),
    "fchown": ("chown", "0-", 1, 2, (0,)),
    "fchownat": ("chown", "01", 2, 3, 4),
    "utimensat": ("utime", "01", 3),
}


def of(name: str, request: Request) -> list[int | str]:
    return [_argument(request, shape) for shape in SHAPES[name][1:]]


def _argument(request: Request, shape: object) -> int | str:
    if isinstance(shape, int):
        return request.integer(shape)
    if isinstance(shape, tuple):
        return int(shape[0])
    folder_at, text_at = list(str(shape))
    folder = HERE if folder_at == "-" else request.integer(int(folder_at))
    has_text = text_at != "-" and request.words[int(text_at)]
    path = request.text(int(text_at)) if has_text else ""
    if path.startswith("/"):
        return as_the_caller_means(request, path)
    if not path and folder == HERE:
        raise FileNotFoundError(errno.ENOENT, "empty")
    start = f"{request.pid}/{'cwd' if folder == HERE else f'fd/{folder}'}"
    return f"{start}/{path}" if path else start


def as_the_caller_means(request: Request, path: str) -> str:
    for own, part in _OWN.items():
        if path == own or path.startswith(f"{own}/"):
            pid = request.number_in_proc(of_thread="thread" in own)
            return f"/proc/{pid}/{part}{path[len(own) :]}"
    return path
