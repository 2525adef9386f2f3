"""Moving and removing branches in the owner's repository.

A branch only ever moves forward, and only from the commit that the caller saw. Where it is checked
out, in any worktree, one git process moves it together with the files. That process outlives a
killed caller, and overwrites nothing that is not committed, ignored files included.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from watchbill.base import git
from watchbill.base.errors import Refused
from watchbill.base.phrases import some
from watchbill.base.records import Record
from watchbill.changes import diffs
from watchbill.changes.landing import commits
from watchbill.changes.worktrees import Branch

_UNDER_WAY = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-apply", "sequencer")
_SET_ASIDE = ("rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START")
_FAST_FORWARD = (
    *("merge", "--ff-only", "--quiet", "--no-stat", "--no-overwrite-ignore"),
    *("--no-autostash", "--no-squash", "--no-verify-signatures"),  # Whatever the settings say.
)


class Move(Record):
    before: str
    after: str


class Moved(Refused):
    def __init__(self, name: str) -> None:
        message = f"The branch {name} moved meanwhile. Nothing was changed."
        super().__init__("branch-moved", message, "Try again.")


def tip(repository: Path, name: str) -> str | None:
    return commits.find(repository, f"refs/heads/{name}")


def common_folder(repository: Path) -> Path:
    return (repository / git.ask(repository, "rev-parse", "--git-common-dir")).resolve()


def require_free(repository: Path, name: str, old: str | None, new: str) -> Path | None:
    """Refuse if the branch cannot move now. Returns the checkout that would move with it."""
    if _is_set_aside(repository, name):
        raise _busy(f"{name} is being rebased or bisected")
    checkout, *more = [*_checkouts(repository, name), None]
    if checkout is None:
        return None
    if len(more) > 1:
        raise _busy(f"{name} is checked out in more than one worktree")
    own = Path(git.ask(checkout, "rev-parse", "--absolute-git-dir"))
    if any((own / mark).exists() for mark in _UNDER_WAY):
        raise _busy(f"A merge, cherry-pick or revert is under way in {checkout}")
    if old and (paths := _in_the_way(checkout, old, new)):
        message = f"Uncommitted work in {checkout} is in the way: {some(paths)}."
        remedy = "Nothing was changed. Commit or stash it, and try again."
        raise Refused("uncommitted-changes", message, remedy)
    return checkout


def advance(repository: Path, name: str, old: str | None, new: str, reason: str) -> None:
    """`old` is None for a branch that does not exist yet."""
    ref, checkout = f"refs/heads/{name}", require_free(repository, name, old, new)
    try:
        if checkout is None:
            git.run(repository, "update-ref", "-m", reason, ref, new, old or "")
            return
        # A merge finds out that the branch is locked only after it has changed the files.
        git.run(checkout, "update-ref", "--stdin", feed=os.fsencode(f"verify {ref} {old or ''}\n"))
        git.ask(checkout, *_FAST_FORWARD, new, GIT_REFLOG_ACTION=reason)
    except git.GitFailed as error:
        if tip(repository, name) != old:
            raise Moved(name) from error
        if "would be overwritten" in error.message or "would lose" in error.message:
            remedy = "Nothing was changed. Commit it or move it away, and try again."
            raise Refused("uncommitted-changes", error.message, remedy) from error
        raise


def any_at(repository: Path, commit: str) -> bool:
    return bool(git.ask(repository, "for-each-ref", f"--points-at={commit}", "refs/heads"))


def is_older(repository: Path, ref: str, than: str) -> bool:
    """Whether a branch, by this or an earlier name, was there when that commit was made."""
    moves = git.ask(repository, "log", "--walk-reflogs", "--date=unix", "--format=%gd", ref, "--")
    made = int(git.ask(repository, "log", "-1", "--format=%ct", than, "--"))
    return any(int(move.rpartition("{")[2].rstrip("}")) <= made for move in moves.split())


def remove(repository: Path, branch: Branch, keep_as: str) -> None:
    """Unless it was altered or is in use. `keep_as` is a ref that will still lead to its commit."""
    assert branch.commit is not None
    git.run(repository, "update-ref", keep_as, branch.commit)
    is_in_use = any(_checkouts(repository, branch.name)) or _is_set_aside(repository, branch.name)
    if tip(repository, branch.name) == branch.commit and not is_in_use:
        git.run(repository, "update-ref", "-d", f"refs/heads/{branch.name}", branch.commit)


def _checkouts(repository: Path, name: str) -> Iterator[Path]:
    for entry in git.ask(repository, "worktree", "list", "--porcelain").split("\n\n"):
        place, _, facts = entry.removeprefix("worktree ").partition("\nHEAD ")
        if f"branch refs/heads/{name}" in facts.split("\n") and Path(place).is_dir():
            # For a submodule, git lists its repository in place of its checkout.
            yield Path(git.ask(Path(place), "rev-parse", "--show-toplevel"))


def _is_set_aside(repository: Path, name: str) -> bool:
    """Meanwhile, no worktree is listed as having it checked out."""
    common = common_folder(repository)
    for folder in (common, *common.glob("worktrees/*")):
        for mark in _SET_ASIDE:
            with suppress(FileNotFoundError):
                named = os.fsdecode((folder / mark).read_bytes()).strip()
                if named.removeprefix("refs/heads/") == name:
                    return True
    return False


def _in_the_way(checkout: Path, old: str, new: str) -> list[str]:
    """What is staged just as `new` has it is not, so that a move which was cut short can end."""
    asking = ("status", "--porcelain", "-z", "-uno", "--no-renames", "--ignore-submodules=all")
    entries = git.ask(checkout, *asking, GIT_OPTIONAL_LOCKS="0").split("\0")[:-1]
    staged = git.ask(checkout, "diff-index", "--cached", "--name-only", "-z", new).split("\0")
    unlike = set(staged)
    dirty = {each[3:] for each in entries if each[1] != " " or each[3:] in unlike}
    added = diffs.paths(checkout, old, new, "--diff-filter=A") & unlike
    dirty |= {name for name in added if _is_file(checkout / name)}
    return sorted(dirty & diffs.paths(checkout, old, new))


def _is_file(path: Path) -> bool:
    return path.is_symlink() or path.is_file()


def _busy(what: str) -> Refused:
    return Refused("branch-busy", f"{what}. Nothing was changed.", "Finish that, and try again.")
