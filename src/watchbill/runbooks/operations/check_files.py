"""The check files as the owner approved them, and the pause when a check needs the agent's.

The approved files are a commit: a snapshot of the workspace, or a worktree's base. A protected file
that no such commit holds, as after a move to another machine, is held to its digest instead.
Beside a snapshot lies a note of when each file that it leaves out was last written.
"""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from watchbill.base import git
from watchbill.base.credentials import scrub
from watchbill.base.errors import Refused
from watchbill.base.files import write_file
from watchbill.base.phrases import some
from watchbill.changes.checks import patterns, uncopied
from watchbill.changes.checks.verification import Verification as Found
from watchbill.changes.snapshots import Snapshots, TooLarge
from watchbill.changes.trees import Tree
from watchbill.changes.worktrees import Worktree
from watchbill.ledger.schema import storable
from watchbill.runbooks.files.workspace import Snapshot
from watchbill.runbooks.model import protection
from watchbill.runbooks.model.contract import Verification
from watchbill.runbooks.model.revisions import RevisionKind
from watchbill.runbooks.model.runbook import Decision, Option, Runbook, RunbookDetails
from watchbill.runbooks.model.states import State
from watchbill.runbooks.operations import pauses
from watchbill.runbooks.operations.handle import RunbookHandle
from watchbill.runbooks.operations.lease import Lease

MAX_DIFF_CHARACTERS = 400_000


def worktree_of(runbook: Runbook) -> Worktree | None:
    place = runbook.worktree
    if place is None:
        return None
    return Worktree(Path(runbook.workspace), Path(place.root), Path(place.workspace), place.base)


def snapshots(
    handle: RunbookHandle, is_hidden: Callable[[Path], bool] = lambda _: False
) -> Snapshots:
    store = handle.files.cache / "snapshots"
    return Snapshots(handle.workspace, store, store / "start.json", is_hidden)


def require_matches(checks: Sequence[Verification], present: Snapshot) -> None:
    for check in checks:
        patterns.require_matches(check.protect, present.files)


def take_base(handle: RunbookHandle, checks: Sequence[Verification]) -> str | None:
    """None for a workspace that is too large, where only `protect` holds a check to anything."""
    try:
        base = snapshots(handle).take()
    except TooLarge as error:
        if bare := [check.id for check in checks if check.command and not check.protect]:
            message = f"{error.message} So the files of {some(bare)} cannot be protected unasked."
            remedy = "Name them in protect, or name the workspace's data in .gitignore."
            raise Refused(error.code, message, remedy) from error
        return None
    trust(base, uncopied.stamps(snapshots(handle)))
    return base.commit


def trust(base: Tree, stamps: dict[str, int]) -> None:
    write_file(base.repository / f"{base.commit}.json", json.dumps(stamps))


def watch(own: Snapshots, base: Tree, check: Verification) -> uncopied.Watch:
    trusted = None
    with suppress(FileNotFoundError):
        trusted = json.loads((base.repository / f"{base.commit}.json").read_bytes())
    return replace(uncopied.Watch.begin(own, trusted), inputs=check.inputs)


def approved(handle: RunbookHandle, details: RunbookDetails) -> Tree | None:
    worktree, commit = worktree_of(details.runbook), details.revision.terms.base
    repository = worktree.checkout if worktree else snapshots(handle).store
    if commit:
        with suppress(git.GitFailed):
            git.run(repository, "cat-file", "-e", commit)
            return Tree(repository, commit)
    return Tree(repository, worktree.base) if worktree else None


def require_unaltered(
    held: Lease, details: RunbookDetails, checks: Sequence[Verification], present: Snapshot
) -> None:
    """Pause, and refuse, for a change to a protected file that the verifier could not put back."""
    altered = protection.altered(checks, details.revision.terms.protected, present.files)
    if altered and (base := approved(held.handle, details)):
        place = details.runbook.worktree
        folder = Path(place.workspace).relative_to(place.root) if place else Path()
        altered = [path for path in altered if (folder / path).as_posix() not in base.files]
    if altered:
        named = dict.fromkeys(altered, "")
        voided = some([c.id for c in checks if protection.covered(c.protect, named)])
        reason = f"Protected files were changed or deleted, which voids {voided}"
        diff = "".join(_as_it_is(held.handle.site, path, present) for path in altered)
        _pause(held, details, present, f"{reason}: {some(altered, 50)}.", altered, diff)


def put_to_owner(
    held: Lease,
    details: RunbookDetails,
    check: Verification,
    found: Found,
    base: Tree,
    accepted: Tree,
    present: Snapshot,
) -> NoReturn:
    """`accepted` is the base from then on, if the owner agrees."""
    files = some([*found.check_files, *found.uncopied, *found.ignored], 50)
    reason = f"{check.id} passes only with the agent's changes to its check files: {files}."
    altered = protection.altered([check], details.revision.terms.protected, present.files)
    _pause(held, details, present, reason, altered, accepted.diff_since(base), accepted.commit)


def _as_it_is(site: Path, name: str, present: Snapshot) -> str:
    """In the form of a diff, a file of which only the approved digest was kept."""
    path = site / name
    if name not in present.files:
        return f"--- a/{name}\n+++ /dev/null\n"
    try:
        if path.is_symlink():
            text = f"A link to {path.readlink()}"
        else:
            with path.open(errors="replace") as file:
                text = file.read(MAX_DIFF_CHARACTERS)
    except OSError as error:
        text = f"It cannot be read: {error.strerror}."
    lines = "".join(f"+{line}\n" for line in text.splitlines())
    return f"--- a/{name} (no copy was kept, so this is all of it now)\n+++ b/{name}\n{lines}"


def _shown(handle: RunbookHandle, diff: str) -> str:
    diff = scrub(handle.instance.secrets().redact(storable(diff)))
    if len(diff) <= MAX_DIFF_CHARACTERS:
        return diff
    rest = "[Cut short. Accepting covers the rest too, so read the files in the workspace first.]"
    return f"{diff[:MAX_DIFF_CHARACTERS]}\n{rest}"


def _pause(
    held: Lease,
    details: RunbookDetails,
    present: Snapshot,
    reason: str,
    altered: list[str],
    diff: str,
    new_base: str | None = None,
) -> NoReturn:
    handle, terms = held.handle, details.revision.terms.but(draft=None)
    now = {**terms.protected, **{path: present.files.get(path) for path in altered}}
    protected = {path: digest for path, digest in now.items() if digest}
    accept = Option(
        id="accept",
        summary="Accept the changed files. Their checks must pass again.",
        terms=terms.but(protected=protected, base=new_base or terms.base),
        kind=RevisionKind.PROTECTED_CHANGE,
    )
    restore = Option(
        id="restore", summary="Keep the approved files. The agent must put them back.", terms=terms
    )
    decision = Decision(
        id=pauses.new_id(),
        reason=reason,
        diff=_shown(handle, diff),
        question="Do you accept those files as they are now?",
        options=(accept, restore),
        subject=handle.files.keep(present),
    )
    with held.commit() as tx:
        paused = held.runbook.but(state=State.AWAITING_INSTRUCTION, decision=decision)
        notice = pauses.put(tx, handle, details, paused)
    status = handle.publish(notice, present)
    remedy = "\n".join(filter(None, [status.next, status.notice]))
    raise Refused("protected-changed", "The owner must decide on changed check files.", remedy)
