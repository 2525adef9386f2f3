"""Digesting a workspace: its files, less `.runbook/` and what git ignores.

The workspace's own repository says only which files count. Their digests come from a private git
index in the home, which hashes a file again only when its metadata has changed. So nothing that an
agent can set in the repository (assume-unchanged, a clean filter, a file monitor) hides an edit,
a commit alters no digest, and no content is copied.
"""

import fcntl
import hashlib
import os
import re
import shutil
import stat
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from watchbill.base import git
from watchbill.base.digests import digest, digest_bytes
from watchbill.base.errors import Refused
from watchbill.runbooks.files.index import Index
from watchbill.runbooks.folder import ROOT
from watchbill.runbooks.model.runbook import FileChanges

_LIST = ("ls-files", "-z", "--cached", "--others", "--exclude-standard", f":(exclude){ROOT}")
_OURS = os.fsencode(ROOT) + b"/"
_ENTRY = re.compile(rb"(\d+) (\w+) \d\t([^\0]*)\0")


@dataclass(frozen=True)
class Snapshot:
    listing: bytes
    """The mode, digest and path of each file, as `git ls-files --stage -z` prints them."""

    @cached_property
    def digest(self) -> str:
        return digest_bytes(self.listing)

    @cached_property
    def files(self) -> dict[str, str]:
        return {
            path.decode(errors="backslashreplace"): (b"%s:%s" % (mode, content)).decode()
            for mode, content, path in _ENTRY.findall(self.listing)
        }


@dataclass(frozen=True)
class Workspace:
    path: Path
    cache: Path
    """A private folder. Losing it costs time, and the names of files that changed."""

    def snapshot(self) -> Snapshot:
        if not os.path.lexists(self.path):
            message = f"The runbook's files were in {self.path}, which is gone."
            remedy = "Put that folder back, or end the runbook with `watchbill runbook cancel`."
            raise Refused("workspace-unreadable", message, remedy)
        self.cache.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (self.cache / "lock").open("w") as lock, self._reading():
            fcntl.flock(lock, fcntl.LOCK_EX)
            return Snapshot(self._listing())

    def inputs(self, patterns: Sequence[str]) -> str:
        """A digest of the files that match, whether or not git ignores them."""
        if not patterns:
            return digest({})
        found, wanted = {}, [f"--exclude={pattern}" for pattern in patterns]
        with self._reading():
            listed = self._index("empty").run("ls-files", "-z", "--others", "--ignored", *wanted)
            for name in git.names(listed):
                path = self.path / os.fsdecode(name)
                if not name.startswith(_OURS) and path.is_file():
                    with path.open("rb") as file:
                        found[name.hex()] = hashlib.file_digest(file, "sha256").hexdigest()
        return digest(found)

    def keep(self, snapshot: Snapshot) -> str:
        """Remember a snapshot for `changes`, and return its digest."""
        (self.cache / snapshot.digest).write_bytes(zlib.compress(snapshot.listing, 1))
        return snapshot.digest

    def changes(self, since: str | None, now: Snapshot) -> FileChanges:
        if since == now.digest:
            return FileChanges()
        try:
            before = Snapshot(zlib.decompress((self.cache / str(since)).read_bytes()))
        except (OSError, zlib.error):
            return FileChanges(unknown=True)
        return compare(before, now)

    def forget(self) -> None:
        shutil.rmtree(self.cache, ignore_errors=True)

    def _listing(self) -> bytes:
        index = self._index("index")
        index.prepare()
        with ThreadPoolExecutor() as pool:  # Each of these two walks the whole workspace.
            counted, touched = pool.submit(self._counted), pool.submit(index.touched)
            indexed = git.names(index.run("ls-files", "-z"))
            wanted = git.names(counted.result())
        unsure = (wanted - indexed) | (wanted & touched.result())
        files, repositories = self._sort(unsure)
        index.remove((indexed - wanted) | (indexed & unsure.difference(files)))
        index.add(files)
        return index.listing() + b"".join(map(self._nested, repositories))

    def _counted(self) -> bytes:
        if git.is_inside(self.path):
            names = git.run(self.path, *_LIST)
            # A folder that the repository around it ignores is a workspace in its own right.
            if names or git.is_top(self.path):
                return names
        return self._index("empty").run(*_LIST)

    def _sort(self, names: set[bytes]) -> tuple[list[bytes], list[bytes]]:
        """Of some paths, those that are files or links, and those that are repositories."""
        files, repositories = [], []
        real_folders: dict[Path, bool] = {}
        for name in sorted(names):
            path = self.path / os.fsdecode(name)
            try:
                mode = path.lstat().st_mode
            except (FileNotFoundError, NotADirectoryError):
                continue
            if path.parent not in real_folders:
                real_folders[path.parent] = path.parent.resolve() == path.parent
            if not real_folders[path.parent]:
                continue
            if stat.S_ISREG(mode) or stat.S_ISLNK(mode):
                files.append(name)
            elif git.is_top(path):
                repositories.append(name.rstrip(b"/"))
        return files, sorted(set(repositories))

    def _nested(self, name: bytes) -> bytes:
        inner = Workspace(self.path / os.fsdecode(name), self.cache / digest_bytes(name)[:16])
        entries = _ENTRY.findall(inner.snapshot().listing)
        return b"".join(
            b"%s %s 0\t%s/%s\0" % (mode, id_, name, path) for mode, id_, path in entries
        )

    def _index(self, name: str) -> Index:
        return Index(self.path, self.cache / "git", name)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (git.GitFailed, OSError) as error:
            cause = error.message if isinstance(error, git.GitFailed) else error
            message = f"Cannot read the files in {self.path}: {cause}"
            remedy = "Runbooks need git 2.32 or later, and to read every file that is not ignored."
            raise Refused("workspace-unreadable", message, remedy) from error


def compare(before: Snapshot, after: Snapshot) -> FileChanges:
    old, new = before.files, after.files
    return FileChanges(
        added=tuple(path for path in new if path not in old),
        modified=tuple(path for path in new if path in old and old[path] != new[path]),
        deleted=tuple(path for path in old if path not in new),
    )
