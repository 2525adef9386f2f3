"""Finding the work that the owner means, and reading its diff."""

from contextlib import suppress
from pathlib import Path

from watchbill.automations.runs import history
from watchbill.base import git
from watchbill.base.errors import BadInput, Refused
from watchbill.base.home import Home
from watchbill.changes import diffs, in_place, keeping, store
from watchbill.changes.diffs import FileDiff
from watchbill.changes.landing import commits
from watchbill.changes.store import Held
from watchbill.changes.work import Work
from watchbill.instance import Instance
from watchbill.ledger import Tx
from watchbill.policy import proposals
from watchbill.policy.proposals import Proposal


class NoWork(Refused):
    def __init__(self, run_id: str) -> None:
        message = f"No change of the run {run_id[:8]} is on record."
        super().__init__("no-changes", message, f"`watchbill result {run_id[:8]}` shows the run.")
        self.run_id = run_id


def meant(tx: Tx, typed: str) -> Proposal | Held:
    """By the id of a proposal, of a run, or of a runbook that left a branch."""
    run_id = None
    for expand in (store.expand_id, history.expand_id):
        try:
            run_id = expand(tx, typed)
            break
        except BadInput as error:
            if error.code == "ambiguous-id":
                raise
    held = store.find(tx, run_id) if run_id else None
    try:
        proposal = proposals.get(tx, typed)
    except BadInput as error:
        if error.code == "ambiguous-id":
            raise
        if run_id is None:
            message = f"There is no proposal or run {typed.strip()[:100]!r}."
            raise BadInput(error.code, message, error.remedy) from None
        if held is None:
            raise NoWork(run_id) from None
        return held
    if held:
        message = f"{typed!r} starts both {proposal.id} and the run {held.work.short_id}."
        raise BadInput("ambiguous-id", message, "Type more of the id.")
    return proposal


def work_of(tx: Tx, found: Proposal | Held) -> Held | None:
    return found if isinstance(found, Held) else store.offered_by(tx, found)


def required(tx: Tx, typed: str) -> Held:
    if held := work_of(tx, meant(tx, typed)):
        return held
    message = f"{typed.strip()[:100]} is a proposal that holds no run's work."
    raise BadInput("not-a-run", message, "Give the id of a run: `watchbill history` lists them.")


def diff(instance: Instance, typed: str) -> list[FileDiff]:
    with instance.ledger.read() as tx:
        try:
            work = required(tx, typed).work
        except NoWork as error:
            with suppress(BadInput):
                run = history.full(tx, error.run_id)
                if run.branch:  # An earlier release left it.
                    raise
                return list(run.would_change.files) if run.would_change else []
            return []
    secrets = instance.secrets()
    return [each.but(patch=secrets.redact(each.patch)) for each in _files(instance.home, work)]


def _files(home: Home, work: Work) -> list[FileDiff]:
    checks = work.verification.check_files if work.verification else ()
    if edits := work.edits:
        snapshots = keeping.snapshots_of(home, work.run_id, Path(work.workspace))
        in_place.require_kept(snapshots, edits)
        return diffs.by_file(snapshots.store, edits.before, edits.after, checks)
    if not (work.base and work.branch and work.branch.commit):
        return []
    repository = git.top_of(Path(work.workspace))
    if not commits.find(repository, work.branch.commit):
        raise not_here(work)
    return diffs.by_file(repository, work.base.commit, work.branch.commit, checks)


def not_here(work: Work) -> Refused:
    if not Path(work.workspace).is_dir():
        message = f"{work.workspace}, where the run {work.short_id} left its work, is gone."
        remedy = "If you have moved it, put a link to it there until that work is decided."
        return Refused("missing-workspace", message, remedy)
    message = f"The commit of the run {work.short_id} is not in {work.workspace}."
    return Refused("work-elsewhere", message, "If a worker ran it, fetch its branch from there.")
