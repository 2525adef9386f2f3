"""A git worktree for a run or a runbook, so that the owner's checkout is never touched.

It is detached, and the branch is made last, so work that changed nothing leaves nothing. If the
process is killed, the worktree stays, with the work so far, until `keeping` has collected that.
The `.git` file in it is the agent's to change, so git is told where the repository is.

Every operation blocks, and raises `GitFailed`.
"""

import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count
from pathlib import Path
from typing import Self

from watchbill.base import git
from watchbill.base.errors import Refused
from watchbill.base.records import Record
from watchbill.changes import diffs
from watchbill.changes.private_git import PrivateGit
from watchbill.changes.trees import IDENTITY, commit_of, folders_above
from watchbill.sandbox.reach import Rule


class Branch(Record):
    name: str
    diffstat: str
    commit: str | None = None
    """None in a result that an earlier release stored."""
    fingerprint: str | None = None
    """Equal for branches that make the same change."""


def last_commit(checkout: Path, remedy: str) -> str:
    try:
        return git.ask(checkout, "rev-parse", "--verify", "HEAD")
    except git.GitFailed as error:
        message = f"{checkout} is not in a git repository with a commit. {error.message}"
        raise Refused("not-a-repository", message, remedy) from error


def uncommitted(checkout: Path, apart_from: str) -> list[str]:
    """The files below that folder which a worktree would lack, or have as they were."""
    status = ("status", "--porcelain", "--untracked-files=all", "--ignore-submodules=dirty")
    lines = git.ask(checkout, *status, "--", ".", f":(exclude){apart_from}").splitlines()
    return [line[3:] for line in lines]


def delete_folder(path: Path) -> None:
    """Or whatever else is there. Go, for one, leaves folders that are not writable."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    shutil.rmtree(path, ignore_errors=True)
    for _, _, _, folder in os.fwalk(path) if path.exists() else ():
        os.fchmod(folder, 0o700)
    shutil.rmtree(path, ignore_errors=True)


@dataclass(frozen=True)
class Worktree:
    checkout: Path
    """The owner's workspace, which may lie below the top of its repository."""
    root: Path
    workspace: Path
    """The folder in the worktree that stands for `checkout`."""
    base: str

    @classmethod
    def create(cls, checkout: Path, root: Path, base: str, *, download: bool = True) -> Self:
        """`download` lets Git LFS fetch what it lacks, so it is not for an agent's commit."""
        tree = cls(checkout, root, root / git.ask(checkout, "rev-parse", "--show-prefix"), base)
        # Filled apart, because a worktree can have settings that the checkout does not show.
        git.run(checkout, "worktree", "add", "--detach", "--no-checkout", str(root), base)
        try:
            (git.with_remote if download else git.ask)(root, "reset", "--hard", "--quiet")
        except git.GitFailed:
            tree.remove()
            raise
        tree.workspace.mkdir(parents=True, exist_ok=True)
        return tree

    def leave_branch(self, job: str, message: str) -> Branch | None:
        """Commit what the agent changed, and name it. None when it changed nothing.

        It can be done again after a crash. The last paragraph of `message` holds its trailers.
        """
        (self._git_dir / "index.lock").unlink(missing_ok=True)
        # Git gives dots meanings in the names of branches.
        name = f"watchbill/{job.replace('.', '-')}/{self.root.name}"
        head = self.git("rev-parse", "HEAD")
        listed = self.git("for-each-ref", "--format=%(refname:strip=2) %(objectname)", "refs/heads")
        tips = dict(line.split(" ") for line in listed.splitlines())
        if not tips.keys().isdisjoint(folders_above(name)):  # Git cannot have `a/b` beside `a`.
            name = name.replace("/", "-")
        names = chain([name], (f"{name}-{number}" for number in count(2)))
        name = next(each for each in names if tips.get(each, head) == head)
        if name not in tips:
            self._stage()
            files = self.git("write-tree")
            if files == self.git("rev-parse", f"{self.base}^{{tree}}"):
                return None
            head = self._commit(files, head, message)
            self.git("update-ref", "--no-deref", "HEAD", head)
            self.git("branch", name, head)
        commits = (git.top_of(self.checkout), self.base, head)
        facts = {"diffstat": diffs.stat(*commits), "fingerprint": diffs.fingerprint(*commits)}
        return Branch(name=name, commit=head, **facts)

    def commit_so_far(self) -> str:
        """A commit of what would be delivered now. No branch leads to it."""
        self._stage()
        return commit_of(self.checkout, self.git("write-tree"), [self.git("rev-parse", "HEAD")])

    @property
    def beside(self) -> Path:
        """A folder for what its commands need, and that is no part of the work."""
        return self.root.with_name(f"{self.root.name}.support")

    @property
    def for_python(self) -> Path:
        """Holds what sends Python's imports from the checkout to here."""
        return self.beside / "python"

    @property
    def set_aside(self) -> Path:
        return PrivateGit(self.root.resolve()).set_aside

    def note_provided(self, names: Sequence[str]) -> None:
        """Say which paths in it Watchbill puts there. They are never committed."""
        self.beside.mkdir(exist_ok=True)
        (self.beside / "provided").write_bytes(os.fsencode("\0".join(names)))

    def provided(self) -> list[str]:
        with suppress(FileNotFoundError):
            listed = os.fsdecode((self.beside / "provided").read_bytes())
            return listed.split("\0") if listed else []
        return []

    def withdraw(self) -> None:
        """Take away what was provided, which leaves the commit's files and the agent's work."""
        for path in (self.root / name for name in self.provided()):
            if path.parent.resolve() == path.parent:
                delete_folder(path)
        delete_folder(self.beside)

    def lend_git(self) -> list[Rule]:
        """Give it a repository of its own, and return what a sandbox needs for that."""
        return PrivateGit(self.root.resolve()).lend(self._git_dir.resolve())

    def take_back_git(self, head: str | None = None) -> None:
        """End the loan. `head` is what `PrivateGit.pack_commits` returned."""
        private = PrivateGit(self.root.resolve())
        # Whatever becomes of the commits, the files are still there.
        with suppress(git.GitFailed, OSError):
            if (
                head
                and re.fullmatch(r"[0-9a-f]{40,64}", head)
                and head != self.git("rev-parse", "HEAD")
            ):
                unpacking = ("unpack-objects", "--strict", "-q")
                git.run(self.root, *unpacking, feed=private.packed(), GIT_DIR=str(self._git_dir))
                self.git("merge-base", "--is-ancestor", self.base, head)
                self.git("reset", "--quiet", "--mixed", head)
        with suppress(git.GitFailed, OSError):
            if private.is_lent:
                private.set_other_work_aside(self._git_dir)
        private.take_back()

    def remove(self) -> None:
        self.take_back_git()
        delete_folder(self.beside)
        self.set_aside.unlink(missing_ok=True)
        git.run(self.checkout, "worktree", "remove", "--force", str(self.root))

    def git(self, *arguments: str) -> str:
        places = {"GIT_DIR": str(self._git_dir), "GIT_WORK_TREE": str(self.root)}
        return git.ask(self.root, *arguments, **places, **IDENTITY)

    def _commit(self, files: str, head: str, message: str) -> str:
        """Where the agent has committed everything, its last commit gains the trailers."""
        parents = [head]
        if files == self.git("rev-parse", f"{head}^{{tree}}"):
            own = self.git("cat-file", "commit", head).partition("\n\n")[2]
            trailers = message.strip().rpartition("\n\n")[2]
            message = f"{own.removesuffix(trailers).rstrip()}\n\n{trailers}\n"
            parents = self.git("rev-parse", f"{head}^@").split()
        return commit_of(self.checkout, files, parents, message)

    def _stage(self) -> None:
        """`add` would run git inside each nested repository that it knows, with its settings."""
        entries = self.git("ls-files", "-z", "--stage").split("\0")
        links = [entry.partition("\t")[2] for entry in entries if entry.startswith("160000 ")]
        nested = [name for name in links if git.is_top(self.root / name)]
        # A link to a new one would lead nowhere, and git refuses one that has no commit.
        untracked = self.git("ls-files", "-z", "--others", "--exclude-standard").split("\0")
        skipped = [*nested, *(name for name in untracked if name.endswith("/"))]
        self.git("add", "--all", "--", ".", *(f":(exclude,literal){name}" for name in skipped))
        if nested:
            self.git("update-index", "--", *nested)
        if provided := [f":(literal){name}" for name in self.provided()]:
            self.git("rm", "-rfq", "--cached", "--ignore-unmatch", "--", *provided)

    @cached_property
    def _git_dir(self) -> Path:
        common = self.checkout / git.ask(self.checkout, "rev-parse", "--git-common-dir")
        for pointer in common.glob("worktrees/*/gitdir"):
            named = pointer.parent / os.fsdecode(pointer.read_bytes()).rstrip("\n")
            if named.parent.resolve() == self.root.resolve():
                return pointer.parent
        raise git.GitFailed(self.checkout, "worktree", f"{self.root} is not one of its worktrees.")
