"""What a job's waiting and rejected work means for its next run."""

from collections.abc import Mapping, Sequence

from watchbill.automations.definitions.definition import AgentWork, Definition
from watchbill.automations.executors.executor import Addition
from watchbill.automations.executors.prompts import untrusted
from watchbill.automations.states import Skip
from watchbill.changes import store
from watchbill.changes.decisions import WorkState
from watchbill.changes.work import shortened
from watchbill.ledger import Tx

_VERBS = {WorkState.REJECTED: "rejected", WorkState.UNDONE: "took back"}


def with_change_waiting(tx: Tx, definitions: Sequence[Definition]) -> Mapping[str, str]:
    """Another run would start from the same files, and pay for the same work. In place, it would
    fail as well on a check that the agent changed.

    A worker's merges cannot be seen from here, so its jobs go on.
    """
    jobs = {
        (each.id, each.workspace)
        for each in definitions
        if isinstance(each.work, AgentWork)
        and (each.work.isolate or each.work.verify)
        and not each.queue
    }
    waiting = store.waiting(tx, [job for job, _ in jobs]) if jobs else []
    return {
        each.work.job: Skip.CHANGE_WAITING.value
        for each in waiting
        if each.work.stops_the_schedule and (each.work.job, each.work.workspace) in jobs
    }


def contribute(tx: Tx, batch: Sequence[Definition]) -> list[Addition | None]:
    """Runs are told of a rejection until a later change has been decided."""
    return [_rejection(tx, each) if each.tools else None for each in batch]


def _rejection(tx: Tx, definition: Definition) -> Addition | None:
    last = store.last_decided(tx, definition.id, definition.workspace)
    if last is None or last.state not in _VERBS:
        return None
    work, reason = last.work, last.progress.reason
    summary = f"{work.title}\n{shortened(work.diffstat)}"
    summary += "".join(f"\n{call[:300]}" for call in work.calls[:20])
    why = f"The reason: {reason}" if reason else "No reason was given."
    text = f"The owner {_VERBS[last.state]} that change, so do not make it again as it was. {why}"
    described = untrusted("A summary of this job's last change", summary)
    return Addition(id=f"rejected-{work.run_id}", text=f"{described}\n{text}")
