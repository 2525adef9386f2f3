"""A repository of the agent's own, so that git works in a worktree and the owner's stays as it is.

It lies beside the worktree, borrows the owner's objects read-only, and starts with a copy of the
branches and tags. While it is lent, the worktree's `.git` file leads to it. Only the commits under
its `HEAD` come back: git packs them in the sandbox, and they are checked on the way in. All
its other commits, such as stashes, are kept as a patch. That takes only its objects and the ids in
its files, so it needs no sandbox, and can be done after a kill.
"""

import json
import os
import re
import shlex
import shutil
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from watchbill.base import git
from watchbill.base.failures import Failed
from watchbill.base.files import write_file
from watchbill.sandbox import repository
from watchbill.sandbox.reach import Access, Rule

if TYPE_CHECKING:
    from watchbill.sandbox.session import Sandbox

_COPIED = ("shallow", "info/exclude", "info/attributes")
_COPIED_SETTINGS = (
    *("user.name", "user.email", "extensions.objectformat", "core.filemode", "core.symlinks"),
    *("core.ignorecase", "core.autocrlf", "core.eol", "core.precomposeunicode"),
)
_AS_A_PATCH = (
    *("log", "--ignore-missing", "--stdin", "--patch", "--binary", "--diff-merges=first-parent"),
    *("--no-color", "--no-ext-diff", "--no-textconv", "--no-show-signature"),
    *("--invert-grep", "--grep=^index on "),
)
_ID = re.compile(rb"(?<![\w/])(?:[0-9a-f]{64}|[0-9a-f]{40})\b")


@dataclass(frozen=True)
class PrivateGit:
    root: Path
    """The worktree's."""

    @property
    def is_lent(self) -> bool:
        return self._pointer.exists()

    @property
    def _folder(self) -> Path:
        return self.root.with_name(f"{self.root.name}.git")

    @property
    def _own(self) -> Path:
        return self._folder / "repository"

    @property
    def _pointer(self) -> Path:
        """What the `.git` file held before."""
        return self._folder / "pointer"

    @property
    def _borrowed(self) -> Path:
        """The commits that it began with."""
        return self._folder / "borrowed"

    @property
    def set_aside(self) -> Path:
        """The patch with what was not under `HEAD`, from every loan so far."""
        return self.root.with_name(f"{self.root.name}.patch")

    def lend(self, git_dir: Path) -> list[Rule]:
        """Returns what a sandbox needs for it. `git_dir` is the worktree's real one."""
        if not self.is_lent:
            shutil.rmtree(self._folder, ignore_errors=True)
            self._create(git_dir)
            write_file(self._pointer, os.fsencode(f"gitdir: {git_dir}\n"))
            write_file(self.root / ".git", os.fsencode(f"gitdir: {self._own}\n"))
        borrowed = self._folder / "objects"
        settings = (self.root / ".git", *repository.settings_in(self._own))
        return [
            # Under a name of its own, since the worktree may be mounted over the checkout.
            Rule(borrowed.resolve(), Access.READ, at=borrowed),
            Rule(self._own, Access.WRITE),
            *(Rule(path, Access.READ) for path in settings),
        ]

    def has_commits(self) -> bool:
        """Whether it may have: git logs each move of `HEAD`."""
        return os.path.lexists(self._own / "logs/HEAD")

    async def pack_commits(self, sandbox: "Sandbox", run_id: str) -> str | None:
        """The agent's `HEAD`, if it could be packed."""
        own = shlex.quote(str(self._own))
        command = (
            f"cd {own} && git rev-parse --verify HEAD && "
            "echo HEAD | git pack-objects --revs --local --quiet --stdout > outgoing.pack"
        )
        with suppress(Failed):
            done = await sandbox.shell(command, run_id=run_id, env={"GIT_DIR": "."}, max_bytes=100)
            return None if done.exit_code else done.stdout.strip()
        return None

    def packed(self) -> bytes:
        return self._read("outgoing.pack")

    def set_other_work_aside(self, git_dir: Path) -> None:
        """All that is not under the worktree's real `HEAD`."""
        known = set(_ID.findall(self._borrowed.read_bytes()))
        names = [self._own / name for name in ("HEAD", "packed-refs", "logs/refs/stash")]
        for folder, _, files in os.walk(self._own / "refs"):
            names += (Path(folder, name) for name in files)
        tips = set()
        for name in names:
            with suppress(OSError):
                tips.update(_ID.findall(self._read(name)))
        if tips <= known:
            return
        wanted = b"\n".join([*(tips - known), *(b"^" + each for each in known)])
        objects = json.dumps(str(self._own / "objects"), ensure_ascii=False)
        places = {"GIT_DIR": str(git_dir), "GIT_ALTERNATE_OBJECT_DIRECTORIES": objects}
        if patch := git.run(self.root, *_AS_A_PATCH, "^HEAD", "--", feed=wanted + b"\n", **places):
            with self.set_aside.open("ab") as kept:
                kept.write(patch)

    def _read(self, name: str | Path) -> bytes:
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with os.fdopen(os.open(self._own / name, flags), "rb") as file:
            return file.read() if stat.S_ISREG(os.fstat(file.fileno()).st_mode) else b""

    def take_back(self) -> None:
        if self.is_lent and self.root.is_dir():
            write_file(self.root / ".git", self._pointer.read_bytes())
        self._pointer.unlink(missing_ok=True)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _create(self, git_dir: Path) -> None:
        real = git.Session(self.root, GIT_DIR=str(git_dir))
        shared, _, head = real.ask("rev-parse", "--git-common-dir", "HEAD").rpartition("\n")
        own, common = self._own, (git_dir / shared).resolve()
        for name in ("objects/info", "refs", "hooks", "info"):
            (own / name).mkdir(parents=True)
        (self._folder / "objects").symlink_to(common / "objects")
        sections = {"core": {"repositoryformatversion": "1", "bare": "false"}}
        for key, value in real.configuration.items():
            if key in _COPIED_SETTINGS:
                section, _, name = key.partition(".")
                sections.setdefault(section, {})[name] = value
        listing = ("--format=%(objectname) %(refname)", "refs/heads", "refs/tags", "refs/remotes")
        refs = real.ask("for-each-ref", *listing)
        self._borrowed.write_bytes(os.fsencode(f"{head}\n{refs}"))
        contents = {
            "HEAD": head,
            "commondir": ".",  # So that there is one for a mount to keep as it is.
            "config": repository.as_config(sections),
            "objects/info/alternates": str(self._folder / "objects"),
            "packed-refs": refs,
        }
        for name, text in contents.items():
            (own / name).write_bytes(os.fsencode(f"{text}\n" if text else ""))
        for name in _COPIED:
            with suppress(FileNotFoundError):
                shutil.copyfile(common / name, own / name)
        for index in (git_dir / "index", *git_dir.glob("sharedindex.*")):
            shutil.copy2(index, own)
