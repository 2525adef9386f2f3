"""The private folder of one sandbox: its `HOME`, its temporary folder, and a host's settings.

The folder is locked while it is in use. A later sandbox removes one that a killed Watchbill left.
"""

import fcntl
import os
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_TIME_TO_LOCK_SECONDS = 60


def parent() -> Path:
    """Where this account's are. The path of Watchbill's home is too long for sockets."""
    usual = Path(tempfile.gettempdir()).resolve() / f"watchbill-{os.getuid()}"
    # Inside a sandbox, that name is taken by the read-only way to the sandbox's own folders.
    is_taken = usual.exists() and not os.access(usual, os.W_OK)
    return usual.with_name(f"{usual.name}-inner") if is_taken else usual


@contextmanager
def scratch_folder() -> Iterator[Path]:
    shared = parent()
    shared.mkdir(mode=0o700, exist_ok=True)
    status = shared.lstat()
    if (status.st_uid, status.st_mode) != (os.getuid(), stat.S_IFDIR | 0o700):
        raise PermissionError(f"{shared} is not a private folder of this account")
    with tempfile.TemporaryDirectory(prefix="", dir=shared, ignore_cleanup_errors=True) as made:
        folder = Path(made)
        with _locked(folder):
            for left in shared.iterdir():
                with suppress(OSError):  # It is in use, or has just gone.
                    if left.stat().st_mtime < time.time() - _TIME_TO_LOCK_SECONDS:
                        with _locked(left):
                            left.rename(folder / f"left-{left.name}")
            yield folder


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
