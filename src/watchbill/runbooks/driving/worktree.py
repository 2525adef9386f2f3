"""Where a drive's worktree lies, and what the owner is told of it.

It lies in the runbook's own folder, which git ignores. Being below the workspace, it is under the
same guard and the same fence. It stays through pauses and crashes, until the runbook ends.
"""

import os
from dataclasses import dataclass
from pathlib import Path

from watchbill.agents.turn import Usage
from watchbill.automations.definitions import applied
from watchbill.automations.definitions import store as definitions
from watchbill.automations.definitions.definition import seal
from watchbill.automations.runs import history
from watchbill.base.errors import Refused
from watchbill.base.phrases import some
from watchbill.changes import bases, store
from watchbill.changes.bases import Base
from watchbill.changes.checks.verification import Before, Outcome, Verification
from watchbill.changes.decisions import WorkState
from watchbill.changes.keeping import Left, WorkFolder
from watchbill.changes.work import Check, Work, abridged
from watchbill.changes.worktrees import Worktree, last_commit, uncommitted
from watchbill.ledger import Tx
from watchbill.runbooks.driving import automation
from watchbill.runbooks.folder import ROOT
from watchbill.runbooks.model.runbook import RunbookDetails, WorktreePlace
from watchbill.runbooks.model.states import State
from watchbill.runbooks.operations.handle import RunbookHandle

_PLACE = ".internal/worktree"
_MOST_TELLING_FIRST = (
    Before.FAILED,
    Before.FAILED_NEW_TESTS,
    Before.UNFINISHED,
    None,
    Before.PASSED,
)


@dataclass(frozen=True)
class Closed:
    left: Left
    words: str
    """Why there is no branch, if there is none."""


def starting_commit(handle: RunbookHandle) -> str:
    """The last one. That must be all there is, or work would be left behind."""
    checkout = handle.workspace
    base = last_commit(checkout, "Commit it, or leave --worktree out.")
    if changed := uncommitted(checkout, apart_from=ROOT):
        message = f"A worktree would lack what is not committed: {some(changed)}."
        raise Refused("uncommitted-changes", message, "Commit that, or leave --worktree out.")
    return base


def create(handle: RunbookHandle) -> WorktreePlace:
    checkout, base = handle.workspace, starting_commit(handle)
    root = checkout / handle.folder.path(_PLACE)
    if os.path.lexists(root):
        message = f"{root} is in the way of the worktree."
        raise Refused("worktree-exists", message, "Remove it with `git worktree remove`.")
    tree = Worktree.create(checkout, root, base)
    branch = bases.resolve(checkout, None).branch
    return WorktreePlace(root=str(root), workspace=str(tree.workspace), base=base, branch=branch)


def close(handle: RunbookHandle, details: RunbookDetails) -> Closed:
    """Put the work on a branch, and only then remove the worktree."""
    runbook, place = details.runbook, details.runbook.worktree
    assert place is not None
    root, work_folder = (
        Path(place.root),
        WorkFolder(handle.instance.home, runbook.key, runbook.run_id),
    )
    try:
        left = work_folder.claim()
        if left.base is None:
            if not (root / ".git").exists():
                return Closed(left, f"{root} is no longer a worktree, so no branch was made.")
            base = Base(commit=place.base, branch=place.branch)
            work_folder.expect_worktree(handle.workspace, root, base)
            work_folder.worktree_is_ready()
            left = work_folder.keep(_account(details), f"The runbook ended {runbook.state}.")
    except BlockingIOError:
        raise Refused("stale-call", "Another process is closing the worktree.", "") from None
    except (Refused, OSError) as error:
        return Closed(Left(), f"The work is still in {root}. {error}")
    finally:
        work_folder.close()
    return Closed(left, "No file was changed, so there is no branch.")


def offer(tx: Tx, handle: RunbookHandle, details: RunbookDetails, closed: Closed) -> str:
    """Put its branch before the owner, as a run's is. Returns what to tell them."""
    runbook, left = details.runbook, closed.left
    if left.branch is None:
        return "\n".join([closed.words, *([f"Kept: {left.kept.words}"] if left.kept else [])])
    assert details.drive is not None
    job = applied.find(tx, details.drive.automation_id)
    turns = history.ended(tx, None, automation_id=job.id)
    usual = handle.config.runbooks.check_timeout
    checks = tuple(
        Check(command=each.command, protect=each.protect, timeout=each.timeout or usual)
        for each in details.contract.required_proofs
        if each.command
    )
    later = seal(automation.for_changes(job.readable_definition(), details, handle.config, checks))
    definitions.save(tx, [later])
    is_complete = runbook.state is State.COMPLETED
    work = Work(
        **dict(left),
        run_id=runbook.key,
        job=runbook.run_id,
        workspace=runbook.workspace,
        preset=details.drive.orders.preset,
        definition=job.digest,
        account=_account(details),
        checks=checks,
        verification=_verification(details) if is_complete and checks else None,
        unverified=None if is_complete else f"the runbook ended {runbook.state}",
        cost=sum((turn.usage for turn in turns if turn.usage), Usage()).cost,
        is_runbook=True,
        last_turn=next((turn.run_id for turn in turns), None),
        goes_on_as=later.digest,
    )
    store.add(tx, work, WorkState.WAITING)
    if is_complete:
        store.offer(tx, work)
    return work.offer


def _verification(details: RunbookDetails) -> Verification:
    """The checks that a completed runbook passed, as one: it failed before if any of them did."""
    passed = [details.latest[each.id] for each in details.contract.required_proofs if each.command]
    befores = {each.before for each in passed}
    check_files = tuple(sorted({path for each in passed for path in each.check_files}))
    return Verification(
        exit_code=0,
        output="\n\n".join(f"$ {each.command}\n{each.output}" for each in passed),
        before=next(each for each in _MOST_TELLING_FIRST if each in befores),
        check_files=check_files,
        with_base_files=Outcome(exit_code=0, output="") if check_files else None,
    )


def _account(details: RunbookDetails) -> str:
    contract, verified = details.contract, details.runbook.verified
    done = "\n".join(f"- {each.title}" for each in contract.milestones if each.id in verified)
    is_its_title = contract.desired_effect.rstrip(".") == contract.title
    purpose = [] if is_its_title else [contract.desired_effect]
    steps = [done] if len(contract.milestones) > 1 else []
    said = [each.summary for each in details.reports if each.summary]
    return abridged("\n\n".join([contract.title, *purpose, *steps, *said]))
