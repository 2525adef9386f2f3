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
import subprocess
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from watchbill.digests import digest, digest_bytes
from watchbill.errors import Refused
from watchbill.runbooks.folder import ROOT
from watchbill.runbooks.runbook import FileChanges

GIT_SECONDS = 1800
_LIST = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
_OURS = os.fsencode(ROOT) + b"/"
_ENTRY = re.compile(rb"(\d+) (\w+) \d\t([^\0]*)\0")
_RAW_BYTES = "* -text -filter -ident -working-tree-encoding\n"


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
        self.cache.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (self.cache / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            return Snapshot(self._listing())

    def inputs(self, patterns: Sequence[str]) -> str:
        """A digest of the files that match, whether or not git ignores them."""
        found = {}
        if patterns:
            wanted = [f"--exclude={pattern}" for pattern in patterns]
            listed = self._private("ls-files", "-z", "-o", "-i", *wanted, index="no-index")
            for name in _names(listed):
                path = self.path / os.fsdecode(name)
                if not name.startswith(_OURS) and path.is_file():
                    found[name.hex()] = self._digest_of(path)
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

    def _digest_of(self, path: Path) -> str:
        try:
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        except OSError as error:
            raise self._undigestible(str(error)) from error

    def _listing(self) -> bytes:
        self._prepare_index()
        with ThreadPoolExecutor() as pool:
            counted = pool.submit(self._counted)
            touched = pool.submit(self._private, "diff-files", "-z", "--name-only")
            indexed = _names(self._private("ls-files", "-z"))
        wanted = counted.result()
        unsure = (wanted - indexed) | (wanted & _names(touched.result()))
        files, repositories = self._sort(sorted(n for n in unsure if not n.startswith(_OURS)))
        if gone := (indexed - wanted) | (indexed & unsure).difference(files):
            self._private("update-index", "-z", "--force-remove", "--stdin", feed=b"\0".join(gone))
        if files:
            add = ("update-index", "-z", "--add", "--remove", "--replace", "--info-only", "--stdin")
            self._private(*add, feed=b"\0".join(files))
        own = self._private("ls-files", "-z", "--stage")
        return own + b"".join(self._nested(name) for name in repositories)

    def _counted(self) -> set[bytes]:
        if any((folder / ".git").exists() for folder in (self.path, *self.path.parents)):
            names = self._git(*_LIST)
            # A folder that the repository around it ignores is a workspace in its own right.
            if names or (self.path / ".git").exists():
                return _names(names)
        return _names(self._private(*_LIST, index="no-index"))

    def _sort(self, names: list[bytes]) -> tuple[list[bytes], list[bytes]]:
        """Of some paths, those that are files or links, and those that are repositories."""
        files, repositories = [], []
        real_folders: dict[Path, bool] = {}
        for name in names:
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
            elif (path / ".git").exists():
                repositories.append(name.rstrip(b"/"))
        return files, sorted(set(repositories))

    def _nested(self, name: bytes) -> bytes:
        inner = Workspace(self.path / os.fsdecode(name), self.cache / digest_bytes(name)[:16])
        entries = _ENTRY.findall(inner.snapshot().listing)
        return b"".join(
            b"%s %s 0\t%s/%s\0" % (mode, id_, name, path) for mode, id_, path in entries
        )

    def _prepare_index(self) -> None:
        git_dir = self.cache / "git"
        attributes = git_dir / "info/attributes"
        if not attributes.exists():
            self._git("init", "-q", "--bare", "--template=", "--object-format=sha256", str(git_dir))
            attributes.parent.mkdir(exist_ok=True)
            attributes.write_text(_RAW_BYTES)
        # This process holds the cache's own lock, so git's was left by one that was killed.
        (git_dir / "index.lock").unlink(missing_ok=True)

    def _private(self, *arguments: str, feed: bytes = b"", index: str = "index") -> bytes:
        git_dir = self.cache / "git"
        return self._git(
            *arguments,
            feed=feed,
            GIT_DIR=str(git_dir),
            GIT_WORK_TREE=str(self.path),
            GIT_INDEX_FILE=str(git_dir / index),
            GIT_CONFIG_GLOBAL=os.devnull,
            GIT_CONFIG_NOSYSTEM="1",
        )

    def _git(self, *arguments: str, feed: bytes = b"", **settings: str) -> bytes:
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("GIT_")}
        try:
            done = subprocess.run(
                ["git", "-c", "core.fsmonitor=false", *arguments],
                cwd=self.path,
                env=inherited | settings,
                input=feed,
                capture_output=True,
                timeout=GIT_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise self._undigestible(str(error)) from error
        if done.returncode:
            raise self._undigestible(done.stderr.decode(errors="replace").strip()[:500])
        return done.stdout

    def _undigestible(self, cause: str) -> Refused:
        message = f"Cannot digest the files in {self.path}: {cause}"
        remedy = "Runbooks need git 2.32 or later, and must be able to read every file not ignored."
        return Refused("workspace-unreadable", message, remedy)


def compare(before: Snapshot, after: Snapshot) -> FileChanges:
    old, new = before.files, after.files
    return FileChanges(
        added=tuple(path for path in new if path not in old),
        modified=tuple(path for path in new if path in old and old[path] != new[path]),
        deleted=tuple(path for path in old if path not in new),
    )


def _names(output: bytes) -> set[bytes]:
    return set(output.split(b"\0")[:-1])
