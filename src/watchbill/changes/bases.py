"""The commit that work starts from, and the branch that it is meant for."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from watchbill.base import git
from watchbill.base.errors import BadInput, Refused, suggest
from watchbill.base.records import Record
from watchbill.changes.worktrees import last_commit

Fetch = Callable[[str, str], None]
"""By the names of a remote and its branch."""

_TRIES = 3
_NO_NETWORK = re.compile(
    r"(?i)could(n't| not) (resolve host|connect)|unreachable|timed out|connection (refused|reset)"
    r"|returned error: 5"
)
"""Git exits with the same code whatever went wrong."""


class Base(Record):
    commit: str
    branch: str | None = None
    """Without the remote's name. None for a tag, a commit, or a checkout that is on no branch."""
    remote: str | None = None

    @property
    def words(self) -> str:
        name = "/".join(filter(None, [self.remote, self.branch]))
        return f"{name} at {self.commit[:12]}" if name else self.commit[:12]


class FetchFailed(Refused):
    def __init__(self, name: str, cause: Refused) -> None:
        message = f"{name} could not be fetched. {cause.message}"
        super().__init__("fetch-failed", message, cause.remedy)
        self.is_passing = bool(_NO_NETWORK.search(cause.message))


def resolve(checkout: Path, named: str | None, fetch: Fetch | None = None) -> Base:
    """`named` is the job's `base`. With none, it is whatever is checked out."""
    last_commit(checkout, "Commit the workspace to git, or remove isolate.")
    name = named or "HEAD"
    remotes = git.ask(checkout, "remote").splitlines()
    full = _full_name(checkout, name) or f"refs/remotes/{name}"
    for remote in sorted(remotes, key=len, reverse=True):
        if full.startswith(prefix := f"refs/remotes/{remote}/"):
            branch = full.removeprefix(prefix)
            if fetch:
                _fetch(fetch, remote, branch)
            return Base(commit=_commit(checkout, full), branch=branch, remote=remote)
    is_branch = full.startswith("refs/heads/")
    local = full.removeprefix("refs/heads/") if is_branch else None
    return Base(commit=_commit(checkout, full if is_branch else name), branch=local)


def with_approved_work(checkout: Path, base: Base) -> Base:
    """The local branch, while it is ahead of the remote's by work that the owner has approved.

    Approving pushes nothing, so a run that began at the remote's would do that work again.
    """
    if base.remote and (local := _full_name(checkout, f"refs/heads/{base.branch}")):
        ahead = ("--ancestry-path", f"{base.commit}..{local}", "--")
        if git.ask(checkout, "rev-list", "--max-count=1", "--grep=^Watchbill-Run: ", *ahead):
            return Base(commit=_commit(checkout, local), branch=base.branch)
    return base


def as_last_fetched(checkout: Path, named: str | None) -> str:
    """The commit to hold a definition against. A remote's branch may never have been fetched."""
    try:
        return resolve(checkout, named).commit
    except Refused as error:
        remote = (named or "").partition("/")[0]
        if error.code == "unknown-base" and remote in git.ask(checkout, "remote").splitlines():
            return "HEAD"
        raise BadInput(error.code, error.message, error.remedy) from error


def _full_name(checkout: Path, name: str) -> str:
    with suppress(git.GitFailed):
        asking = ("rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", name)
        return git.ask(checkout, *asking)
    return ""


def _commit(checkout: Path, name: str) -> str:
    try:
        return git.ask(checkout, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
    except git.GitFailed as error:
        listing = ("for-each-ref", "--format=%(refname:short)", "refs/heads", "refs/remotes")
        hint = suggest(name, git.ask(checkout, *listing).splitlines())
        message = f"There is no branch, tag or commit {name!r} in {checkout}."
        raise Refused("unknown-base", message, f"Change base. {hint}") from error


def _fetch(fetch: Fetch, remote: str, branch: str) -> None:
    for tries_left in reversed(range(_TRIES)):
        try:
            fetch(remote, branch)
            return
        except Refused as error:
            # Two jobs with one slot fetch at once, and one of them finds the branch locked.
            if not (tries_left and re.search(r"\block\b", error.message)):
                raise FetchFailed(f"{remote}/{branch}", error) from error
            time.sleep(1)
