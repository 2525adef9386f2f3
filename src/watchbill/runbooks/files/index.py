"""A private git index of a workspace, which no agent can reach."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from watchbill.base import git

_RAW_BYTES = "* -text -filter -ident -working-tree-encoding\n"


@dataclass(frozen=True)
class Index:
    """The digests of some of a workspace's files. Their content is not stored."""

    workspace: Path
    git_dir: Path
    name: str

    def prepare(self) -> None:
        """The caller must hold a lock of its own, so any lock of git's was left by a crash."""
        attributes = self.git_dir / "info/attributes"
        if not attributes.exists():
            settings = ("-q", "--bare", "--template=", "--object-format=sha256")
            git.run(self.workspace, "init", *settings, str(self.git_dir))
            attributes.parent.mkdir(exist_ok=True)
            attributes.write_text(_RAW_BYTES)
        (self.git_dir / f"{self.name}.lock").unlink(missing_ok=True)

    def listing(self) -> bytes:
        return self.run("ls-files", "-z", "--stage")

    def touched(self) -> set[bytes]:
        """The files whose metadata is not what it was when they were digested."""
        return git.names(self.run("diff-files", "-z", "--name-only"))

    def add(self, files: Iterable[bytes]) -> None:
        self._update(files, "--add", "--remove", "--replace", "--info-only")

    def remove(self, files: Iterable[bytes]) -> None:
        self._update(files, "--force-remove")

    def run(self, *arguments: str, feed: bytes = b"") -> bytes:
        return git.run(
            self.workspace,
            *arguments,
            feed=feed,
            GIT_DIR=str(self.git_dir),
            GIT_WORK_TREE=str(self.workspace),
            GIT_INDEX_FILE=str(self.git_dir / self.name),
            GIT_CONFIG_GLOBAL=os.devnull,
            GIT_CONFIG_NOSYSTEM="1",
        )

    def _update(self, files: Iterable[bytes], *how: str) -> None:
        if feed := b"\0".join(files):
            self.run("update-index", "-z", *how, "--stdin", feed=feed)
