"""What earlier runs that did not pass have left of the check, in a workspace that they shared.

A check file that is still as such a run left it is not the owner's, until the owner approves that
run or edits the file. So the next run's check must also pass with the file as it was before.
"""

from collections.abc import Iterable

from watchbill.changes import keeping
from watchbill.changes.checks.verifier import Verifier
from watchbill.changes.landing import commits
from watchbill.changes.trees import Tree
from watchbill.changes.work import Unproven


def find(verifier: Verifier, start: Tree, runs: Iterable[Unproven]) -> tuple[Tree, str | None]:
    """The workspace with the owner's check files, and a caution if something was left.

    The verifier's watch is told of the rest. `runs` are the newest first. It blocks.
    """
    base, caution, home, watch = start, None, verifier.project.home, verifier.watch
    assert watch is not None
    store = watch.snapshots.store
    for run in runs:
        span = keeping.span_in_place(home, run.run_id)
        began = keeping.snapshots_of(home, run.run_id, watch.snapshots.folder).start()
        if not (span and began and commits.find(store, span.before)):
            continue
        after = Tree(store, span.after) if span.after else start
        changed = {} if run.is_undone else verifier.undoing(Tree(store, span.before), after)
        undoing = {p: e for p, e in changed.items() if base.files.get(p) == after.files.get(p)}
        base = base.but(undoing) if undoing else base
        is_in_ignored = watch.distrust(began.at_ns, span.ended_ns, run.written)
        if undoing or is_in_ignored:
            caution = caution or _caution(run, can_undo=bool(undoing))
    return base, caution


def _caution(run: Unproven, *, can_undo: bool) -> str:
    name = run.run_id[:8]
    ways = [
        f"Take them back with `watchbill undo {name}`"
        if can_undo
        else "Git ignores them, so delete them, or build or install anew",
        *[f"or keep them with `watchbill approve {name} --unverified`"] * (not run.is_undone),
    ]
    left = f"The run {name} did not pass, and its changes to the check are still there."
    return f"{left} {', '.join(ways)}."
