"""What `doctor` says of automations that were applied with an earlier built-in workflow."""

from collections.abc import Iterator

from watchbill.automations.definitions import applied
from watchbill.base.errors import WatchbillError
from watchbill.base.findings import Finding
from watchbill.base.home import Home
from watchbill.instance import Instance


def findings(instance: Instance) -> Iterator[Finding]:
    with instance.ledger.read() as tx:
        automations = applied.of_kind(tx, "workflow")
    for automation in automations:
        work = automation.definition.work if automation.definition else None
        if work and work.kind == "workflow":
            yield from _examine(
                automation.id, work.workflow.name, work.workflow.hash, instance.home
            )


def _examine(subject: str, name: str, pinned_hash: str, home: Home) -> Iterator[Finding]:
    from watchbill.workflows.programs.registry import find_pinned, find_workflow
    from watchbill.workflows.programs.templates import BUILT_IN

    if name not in BUILT_IN or pinned_hash == (newest := find_workflow(name).hash):
        return
    try:
        workflow, expected = find_pinned(name, pinned_hash, home)
        runs = workflow.hash if workflow.hash == expected else None
    except WatchbillError:
        runs = None
    if runs is None:
        state = "Its copy is lost or damaged, so its runs fail."
    elif runs == pinned_hash:
        state = "It still runs as it was, without the fixes made since."
    elif runs == newest:
        state = "Only faults were fixed since, so it runs the present one."
    else:
        state = "It has the fixes made since, and keeps its old rules and limits."
    yield Finding(
        code="old-workflow",
        subject=subject,
        message=f"{subject} was applied with an earlier {name}. {state}",
        remedy="To pin the present one, apply its file again, with no workflow_version.",
        needs_owner=runs in (None, pinned_hash),
    )
