"""A runbook's folder in the workspace, which an agent can tamper with at any moment.

Each step of a path is opened from the one before it and never through a symlink, so nothing can be
swapped in between a check and a write.
"""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePath

from watchbill.base.errors import Refused
from watchbill.base.files import write_file

ROOT = ".runbook"
DRAFT = "DRAFT.md"
REVISION_DRAFT = "REVISION_DRAFT.md"


def inside(run_id: str) -> PurePath:
    return PurePath(ROOT, "runs", run_id)


@dataclass(frozen=True)
class Folder:
    workspace: Path
    inside: PurePath

    @classmethod
    def of(cls, workspace: Path, run_id: str) -> "Folder":
        return cls(workspace, inside(run_id))

    def path(self, name: str) -> str:
        """How a file is named to people and agents: relative to the workspace."""
        return str(self.inside / name)

    def exists(self) -> bool:
        return os.path.lexists(self.workspace / self.inside)

    def read(self, name: str, max_bytes: int) -> bytes | None:
        """A file's first `max_bytes`, or None if there is no such file."""
        with suppress(FileNotFoundError), self._parent(name) as (parent, leaf):
            # Without O_NONBLOCK, a named pipe in the file's place would hang this call.
            handle = os.open(leaf, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
            try:
                if not stat.S_ISREG(os.fstat(handle).st_mode):
                    raise OSError(errno.EINVAL, "It is not a plain file")
                return os.read(handle, max_bytes)
            finally:
                os.close(handle)
        return None

    def write(self, name: str, data: bytes) -> None:
        with self._parent(name, create=True) as (parent, leaf):
            write_file(leaf, data, mode=0o666, dir_fd=parent)

    def names(self, folder: str) -> list[str]:
        with suppress(FileNotFoundError), self._parent(f"{folder}/*") as (parent, _):
            return [f"{folder}/{name}" for name in os.listdir(parent)]  # noqa: PTH208
        return []

    def move(self, name: str, to: str) -> None:
        with (
            self._parent(to, create=True) as (target, new),
            suppress(FileNotFoundError),
            self._parent(name) as (source, old),
        ):
            os.replace(old, new, src_dir_fd=source, dst_dir_fd=target)

    @contextmanager
    def _parent(self, name: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
        *steps, leaf = (self.inside / name).parts
        handles = []
        try:
            handles.append(os.open(self.workspace, os.O_RDONLY | os.O_DIRECTORY))
            for step in steps:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(step, dir_fd=handles[-1])
                flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
                handles.append(os.open(step, flags, dir_fd=handles[-1]))
            yield handles[-1], leaf
        except OSError as error:
            if isinstance(error, FileNotFoundError) and not create:
                raise
            raise self._unusable(self.inside / name, error) from error
        finally:
            for handle in handles:
                os.close(handle)

    def _unusable(self, path: PurePath, error: OSError) -> Refused:
        for step in (path, *path.parents):
            if os.path.islink(self.workspace / step):  # noqa: PTH114 (it never raises)
                message = f"{step} is a symlink, and a runbook's files must stay in the workspace."
                return Refused("symlink", message, "Remove the link.")
        message = f"Cannot use {self.workspace / path}: {error.strerror}."
        return Refused("unusable-runbook-folder", message, "Check that path and its permissions.")
