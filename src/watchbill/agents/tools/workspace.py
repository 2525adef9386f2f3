"""The only way in which the file tools reach the disk.

A path is judged after its symlinks are resolved, and the resolved path is the one that is used. It
must lie in the workspace and outside Watchbill's home. (A workspace that was itself put inside the
home, such as a run's worktree, is usable.) Nothing named `.git` is written, since hooks and
settings there are code that the owner would run. Only regular files are opened, so none can block.
What the turn's sandbox hides or keeps read-only is so here too. A host's commands may be running
meanwhile, so no link is followed on the way to a path that has been judged.
"""

import asyncio
import os
import stat
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

from watchbill.agents.tools.tool import ToolError
from watchbill.base.files import write_file
from watchbill.base.home import Home
from watchbill.base.paths import is_within
from watchbill.sandbox import refusals
from watchbill.sandbox.reach import Access
from watchbill.sandbox.session import Sandbox

MAX_PATH_CHARACTERS = 4096
MAX_LINE_BYTES = 1024 * 1024

T = TypeVar("T")

_SNIFFED_BYTES = 8192
_FOLDER_ITSELF = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# Not the loop's own pool, where long searches would hold up name lookups and the ledger.
_THREADS = ThreadPoolExecutor(max_workers=16, thread_name_prefix="watchbill-files")


class Workspace:
    def __init__(self, sandbox: Sandbox, home: Home) -> None:
        self.root = sandbox.reach.workspace
        self._sandbox = sandbox
        self._home = home.path
        self._abandoned = threading.Event()

    def locate(self, typed: str) -> Path:
        if "\0" in typed or len(typed) > MAX_PATH_CHARACTERS:
            raise ToolError("That is not a usable path.")
        path = Path(os.path.realpath(self.root / typed))
        if not path.is_relative_to(self.root):
            raise ToolError(f"{typed} is outside the workspace.")
        for step in (path, *path.parents):
            # At a loop, realpath gives up and leaves the links after it unresolved.
            if step.is_symlink():
                raise ToolError(f"{typed} goes through a loop of links.")
            if self.is_home(step):
                raise ToolError(f"{typed} is in Watchbill's own folder, which is off limits.")
            if step == self.root:
                break
        if self.is_hidden(path):
            self._refuse(refusals.of_reading(path))
        return path

    def locate_for_writing(self, typed: str) -> Path:
        path = self.locate(typed)
        named = any(part.casefold() == ".git" for part in (*path.parts, *Path(typed).parts))
        if named or is_within(path, os.path.realpath(self.root / ".git")):
            raise ToolError(f"{typed} is part of .git, which cannot be written.")
        if self._sandbox.reach.access(path) is not Access.WRITE:
            self._refuse(refusals.of_writing(path))
        return path

    def is_hidden(self, path: Path) -> bool:
        return self._sandbox.reach.access(path) is Access.HIDDEN

    def _refuse(self, refusal: refusals.Refusal) -> None:
        self._sandbox.refuse(refusal)
        raise ToolError(refusal.what)

    def is_home(self, path: Path) -> bool:
        # By identity as well as by name, for a disk that ignores letter case.
        with suppress(OSError):
            return path.samefile(self._home)
        return path == self._home

    def name_of(self, path: Path) -> str:
        return str(path.relative_to(self.root))

    def open_text(self, path: Path) -> BinaryIO:
        """Open a located path, if it is a regular file that looks like text."""
        if self.is_hidden(path):
            raise ToolError(f"{self.name_of(path)} is hidden.")
        if not stat.S_ISREG(path.lstat().st_mode):
            kind = "a folder" if path.is_dir() else "not a regular file"
            raise ToolError(f"{self.name_of(path)} is {kind}.")
        # The flags matter only if the file is swapped for a link or a pipe at this very moment.
        with self._folder_of(path) as folder:
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            descriptor = os.open(path.name, flags, dir_fd=folder)
        try:
            if b"\0" in os.pread(descriptor, _SNIFFED_BYTES, 0):
                raise ToolError(f"{self.name_of(path)} is binary, or text that is not UTF-8.")
        except BaseException:
            os.close(descriptor)
            raise
        return os.fdopen(descriptor, "rb")

    def write(self, path: Path, data: bytes) -> None:
        """Replace a path that was located for writing, and make its folders."""
        with self._folder_of(path, make=True) as folder, self._sandbox.reach.writing(path):
            write_file(path.name, data, dir_fd=folder)

    @contextmanager
    def _folder_of(self, path: Path, *, make: bool = False) -> Iterator[int]:
        folder = os.open(self.root, os.O_RDONLY)
        try:
            for name in path.parent.relative_to(self.root).parts:
                if make:
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=folder)
                outer, folder = folder, os.open(name, _FOLDER_ITSELF, dir_fd=folder)
                os.close(outer)
            yield folder
        finally:
            os.close(folder)

    def lines(self, file: BinaryIO) -> Iterator[str]:
        """Each line without its ending, and without whatever lies beyond `MAX_LINE_BYTES`."""
        while line := file.readline(MAX_LINE_BYTES):
            self.check_wanted()
            rest = line
            while len(rest) == MAX_LINE_BYTES and not rest.endswith(b"\n"):
                self.check_wanted()
                rest = file.readline(MAX_LINE_BYTES)
            yield line.decode(errors="replace").removeprefix("\ufeff").rstrip("\r\n")

    def check_wanted(self) -> None:
        """Long work calls this often, because a thread cannot be cancelled from outside."""
        if self._abandoned.is_set():
            raise asyncio.CancelledError

    def off_loop(self, work: Callable[["Workspace", T], str]) -> Callable[[T], Awaitable[str]]:
        """`work`, run in a thread. A cancel waits for it, so that no write lands after the run."""

        def attempt(arguments: T) -> str:
            self.check_wanted()
            try:
                return work(self, arguments)
            except OSError as error:
                raise ToolError(f"{error.strerror}.") from error

        async def perform(arguments: T) -> str:
            thread = asyncio.get_running_loop().run_in_executor(_THREADS, attempt, arguments)
            try:
                return await asyncio.shield(thread)
            except asyncio.CancelledError:
                self._abandoned.set()
                await asyncio.gather(thread, return_exceptions=True)
                raise

        return perform
