"""Asking git about a workspace: its own repository, or a private index that no agent can reach."""

import os
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from watchbill.base.errors import Refused

GIT_SECONDS = 1800
_RAW_BYTES = "* -text -filter -ident -working-tree-encoding\n"


def is_top(folder: Path) -> bool:
    """Whether a checkout begins here. Codex's sandbox can leave an empty `.git`, which is none."""
    return (folder / ".git").is_file() or (folder / ".git/HEAD").exists()


def is_inside(folder: Path) -> bool:
    return any(map(is_top, (folder, *folder.parents)))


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
            run(self.workspace, "init", *settings, str(self.git_dir))
            attributes.parent.mkdir(exist_ok=True)
            attributes.write_text(_RAW_BYTES)
        (self.git_dir / f"{self.name}.lock").unlink(missing_ok=True)

    def listing(self) -> bytes:
        return self.run("ls-files", "-z", "--stage")

    def touched(self) -> set[bytes]:
        """The files whose metadata is not what it was when they were digested."""
        return names(self.run("diff-files", "-z", "--name-only"))

    def add(self, files: Iterable[bytes]) -> None:
        self._update(files, "--add", "--remove", "--replace", "--info-only")

    def remove(self, files: Iterable[bytes]) -> None:
        self._update(files, "--force-remove")

    def run(self, *arguments: str, feed: bytes = b"") -> bytes:
        return run(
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


def run(workspace: Path, *arguments: str, feed: bytes = b"", **settings: str) -> bytes:
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("GIT_")}
    try:
        done = subprocess.run(
            ["git", "-c", "core.fsmonitor=false", *arguments],
            cwd=workspace,
            env=inherited | settings,
            input=feed,
            capture_output=True,
            timeout=GIT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise undigestible(workspace, str(error)) from error
    if done.returncode:
        raise undigestible(workspace, done.stderr.decode(errors="replace").strip()[:500])
    return done.stdout


def names(output: bytes) -> set[bytes]:
    return set(output.split(b"\0")[:-1])


def undigestible(workspace: Path, cause: str) -> Refused:
    message = f"Cannot digest the files in {workspace}: {cause}"
    remedy = "Runbooks need git 2.32 or later, and must be able to read every file not ignored."
    return Refused("workspace-unreadable", message, remedy)
