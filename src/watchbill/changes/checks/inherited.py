"""What earlier runs that did not pass have left of the check, in a workspace that they shared.

A check file that is still as such a run left it is not the owner's, until the owner approves that
run or edits the file. So the next run's check must also pass with the file as it was before.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from watchbill.changes import keeping
from watchbill.changes.checks.verifier import Verifier
from watchbill.changes.landing import commits
from watchbill.changes.trees import Tree
from watchbill.changes.work import Unproven


@dataclass
class Inherited:
    base: Tree
    """The workspace, with the owner's check files."""
    since_ns: int
    """When the first of those runs began."""
    uncopied: set[str] = field(default_factory=set)
    runs: list[str] = field(default_factory=list)
    """Those that left something of either kind."""

    @property
    def caution(self) -> str | None:
        if not self.runs:
            return None
        run = self.runs[0][:8]
        return (
            f"The run {run} did not pass, and its changes to the check are still there. Take them"
            f" back with `watchbill undo {run}`, or keep them with"
            f" `watchbill approve {run} --unverified`."
        )


def find(verifier: Verifier, start: Tree, now_ns: int, runs: Iterable[Unproven]) -> Inherited:
    """`runs` are the newest first. It blocks."""
    found, home, own = Inherited(start, now_ns), verifier.project.home, verifier.snapshots
    assert own is not None
    for run in runs:
        span = keeping.span_in_place(home, run.run_id)
        snapshots = keeping.snapshots_of(home, run.run_id, own.folder, own.is_hidden)
        began = snapshots.start()
        if not (span and began and commits.find(own.store, span.before)):
            continue
        found.since_ns = min(found.since_ns, began.at_ns)
        after = Tree(own.store, span.after) if span.after else start
        undoing = {
            path: entry
            for path, entry in verifier.undoing(Tree(own.store, span.before), after).items()
            if found.base.files.get(path) == after.files.get(path)
        }
        written = run.uncopied
        if written is None:
            written = tuple(replace(verifier, snapshots=snapshots).uncopied(began.at_ns))
        uncopied = verifier.uncopied(began.at_ns, span.ended_ns) & {*written} if written else set()
        found.base = found.base.but(undoing) if undoing else found.base
        found.uncopied |= uncopied
        found.runs += [run.run_id] if undoing or uncopied else []
    return found
