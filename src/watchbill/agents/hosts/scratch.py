"""A private folder for each turn's host, which holds its settings and its own logs.

The folder is locked while it is in use. A later turn removes one that a killed Watchbill left.
"""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from watchbill.base.home import Home

_TIME_TO_LOCK_SECONDS = 60


@contextmanager
def scratch_folder(home: Home) -> Iterator[Path]:
    parent = home.folder("turns")
    for left in parent.iterdir():
        with suppress(OSError):  # It is in use, or has just gone.
            if left.stat().st_mtime < time.time() - _TIME_TO_LOCK_SECONDS:
                with _locked(left):
                    shutil.rmtree(left)
    folder = Path(tempfile.mkdtemp(dir=parent))
    with _locked(folder):
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
