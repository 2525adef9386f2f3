"""Writing a file so that a reader, or a crash, finds all of the old content or all of the new.

The hook writes with this too, so it imports little, and not pathlib.
"""

import fcntl
import os
import stat
from collections.abc import Mapping
from contextlib import suppress

PRIVATE = 0o600

AnyPath = str | os.PathLike[str]


def write_file(
    path: AnyPath,
    content: str | bytes,
    *,
    mode: int | None = None,
    dir_fd: int | None = None,
    overwrite: bool = True,
) -> None:
    """Write a file in one step, and return once it is on the disk.

    With no `mode`, a file that exists keeps its permissions. A symlink is replaced, so resolve the
    path to write through one. Without `overwrite`, anything there raises FileExistsError.
    """
    draft = os.path.join(os.path.dirname(path), f".watchbill-{os.urandom(8).hex()}")
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    descriptor = os.open(draft, flags, 0o666 if mode is None else mode, dir_fd=dir_fd)
    try:
        with os.fdopen(descriptor, "wb") as file:
            if mode is None:
                with suppress(FileNotFoundError):
                    os.fchmod(descriptor, stat.S_IMODE(os.stat(path, dir_fd=dir_fd).st_mode))
            file.write(content.encode() if isinstance(content, str) else content)
        put_in_place(draft, path, dir_fd=dir_fd, overwrite=overwrite)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=dir_fd)


def create_file(path: AnyPath, content: str, *, mode: int = 0o666) -> bool:
    """Write a file unless there is one, and say whether it did. This needs no hard links."""
    try:
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode))
    except FileExistsError:
        return False
    write_file(path, content)
    return True


def write_files(folder: AnyPath, contents: Mapping[str, str | bytes]) -> None:
    """Write private files, with any folders that they need."""
    for name, content in contents.items():
        path = os.path.join(folder, name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        write_file(path, content, mode=PRIVATE)


def put_in_place(
    draft: AnyPath, path: AnyPath, *, dir_fd: int | None = None, overwrite: bool = True
) -> None:
    """`write_file` for content that something else has written, on the same file system."""
    _sync(draft, dir_fd)
    (os.replace if overwrite else os.link)(draft, path, src_dir_fd=dir_fd, dst_dir_fd=dir_fd)
    with suppress(OSError):  # Some file systems cannot sync a folder, and the file is in place.
        _sync(os.path.dirname(path) or os.curdir, dir_fd)


def _sync(path: AnyPath, dir_fd: int | None) -> None:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK, dir_fd=dir_fd)
    try:
        os.fsync(descriptor)
        if hasattr(fcntl, "F_FULLFSYNC"):  # On macOS, fsync stops at the drive's own cache.
            with suppress(OSError):
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    finally:
        os.close(descriptor)
