"""A git worktree for one run, so that the owner's checkout is never touched.

It is detached, and the branch is made last, so a run that changed nothing leaves nothing. If the
process is killed, the worktree stays where `git worktree list` shows it, with the work so far.
"""

import shlex
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

from watchbill.automations.receipts import Branch
from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.base.processes import run_command

_MAX_GIT_OUTPUT = 16 * 1024
_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.quotePath=false",
    "commit.gpgSign=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "user.name=Watchbill",
    "user.email=watchbill@localhost",
)


@dataclass(frozen=True)
class Worktree:
    run_id: str
    checkout: Path
    root: Path
    workspace: Path
    """The folder in the worktree that stands for the automation's workspace."""
    base: str

    @classmethod
    async def create(cls, checkout: Path, run_id: str, attempt: int) -> "Worktree":
        try:
            base = await _git(checkout, run_id, "rev-parse", "--verify", "HEAD")
        except Failed as error:
            remedy = "Make the workspace a git repository with a commit, or remove isolate."
            details = ("not-a-repository", error.failure.message, remedy)
            raise Failed(FailureClass.CONFIGURATION, Phase.SETUP, *details) from error
        inner = await _git(checkout, run_id, "rev-parse", "--show-prefix")
        # Outside the home, which the file tools refuse to enter.
        parent = user_cache_path("watchbill") / "worktrees"
        parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        root = parent.resolve() / (run_id[:12] if attempt == 1 else f"{run_id[:12]}-{attempt}")
        await _git(checkout, run_id, "worktree", "add", "--detach", str(root), base)
        (root / inner).mkdir(parents=True, exist_ok=True)
        return cls(run_id, checkout, root, root / inner, base)

    async def leave_branch(self, automation_id: str) -> Branch | None:
        """Commit what the agent changed, and name it. None when it changed nothing."""
        await self._git("add", "--all")
        diffstat = await self._git("diff", "--cached", "--no-color", "--stat=100", self.base)
        if not diffstat:
            return None
        if await self._git("status", "--porcelain"):
            await self._git("commit", "--message", f"{automation_id}: run {self.run_id}")
        # Git gives dots meanings in the names of branches.
        name = f"watchbill/{automation_id.replace('.', '-')}/{self.root.name}"
        await self._git("branch", name, "HEAD")
        return Branch(name=name, diffstat=diffstat)

    async def drop_ignored(self) -> None:
        """Leave only what is committed, so that a check of this folder is one of the branch."""
        await self._git("clean", "-ffdx", "--quiet")
        self.workspace.mkdir(parents=True, exist_ok=True)

    async def remove(self) -> None:
        await _git(self.checkout, self.run_id, "worktree", "remove", "--force", str(self.root))

    async def _git(self, *arguments: str) -> str:
        return await _git(self.root, self.run_id, *arguments)


async def _git(folder: Path, run_id: str, *arguments: str) -> str:
    settings = [part for setting in _SETTINGS for part in ("-c", setting)]
    command = shlex.join(["git", *settings, *arguments])
    done = await run_command(command, cwd=folder, run_id=run_id, env={}, max_bytes=_MAX_GIT_OUTPUT)
    if done.exit_code:
        message = f"git {arguments[0]} failed in {folder}: {done.stderr.strip()[-500:]}"
        remedy = "Check the repository. `git worktree list` shows any work that was left there."
        raise Failed(FailureClass.INFRASTRUCTURE, Phase.WORK, "git-failed", message, remedy)
    return done.stdout.rstrip("\n")
