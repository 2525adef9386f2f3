"""What a run of recovery did, and which folders no job covers, in plain lines."""

from collections.abc import Iterator, Sequence

from watchbill.automations.definitions import applied
from watchbill.automations.definitions.applied import Scope
from watchbill.automations.states import AutomationState
from watchbill.base.phrases import some, words
from watchbill.ledger import Tx
from watchbill.recovery.intents import Receipt
from watchbill.recovery.plans import SYSTEM_OWNER
from watchbill.recovery.states import RunState, StepName, StepState

_ACTS = {
    StepName.RECONCILE: ("learn", "learned", "from the verdict on run {:.8}"),
    StepName.RETENTION: ("delete", "deleted", "a preference's expired signal"),
    StepName.EFFECTS: ("activate", "activated", "your preference for {}"),
    StepName.ROLLBACK: ("retire", "retired", "the advice {}, which does not help"),
    StepName.REVIEW: ("retry", "retried", "the stopped automation {}"),
}
_TITLES = {
    StepName.ADMISSION: "Check that it may run",
    StepName.RECONCILE: "Learn from a waiting verdict",
    StepName.RETENTION: "Delete expired feedback",
    StepName.EFFECTS: "Put a preference to use",
    StepName.ROLLBACK: "Retire advice that does not help",
    StepName.REVIEW: "Retry a stopped automation",
    StepName.VERIFICATION: "Check that all is well",
}


def title(step: StepName) -> str:
    return _TITLES[step]


def of_run(tx: Tx, receipt: Receipt) -> str:
    jobs = applied.present(tx, system_owner=SYSTEM_OWNER.name)
    active = (
        job for job in jobs if job.state is AutomationState.ACTIVE or job.id == receipt.job_id
    )
    left_out = uncovered(tx, {job.scope for job in active})
    return "\n".join([*deeds(receipt), *gaps(left_out)])


def deeds(receipt: Receipt) -> list[str]:
    lines = list(_steps(receipt))
    if receipt.status is not RunState.SUCCEEDED:
        return [*lines, f"It did not finish ({words(receipt.code or receipt.status)})."]
    return lines or ["There was nothing to do."]


def uncovered(tx: Tx, covered: set[Scope]) -> tuple[Scope, ...]:
    in_use = applied.scopes(tx, except_of=SYSTEM_OWNER.name)
    return tuple(each for each in in_use if each not in covered)


def gaps(scopes: Sequence[Scope]) -> list[str]:
    if not scopes:
        return []
    places = [place(each.workspace, each.preset) for each in scopes]
    return [
        f"It does not cover the automations in {some(places)}.",
        "To cover them: watchbill recovery enable --workspace DIR [--preset NAME]",
    ]


def place(workspace: str, preset: str) -> str:
    return workspace if preset == "default" else f"{workspace} (preset {preset})"


def _spelt(code: str | None) -> str:
    return (code or "").replace("-", " ")


def _steps(receipt: Receipt) -> Iterator[str]:
    for step in receipt.steps:
        if step.step in _ACTS and step.target:
            do, did, what = _ACTS[step.step]
            what = what.format(step.target)
            if step.status is StepState.DONE:
                yield f"It {did} {what}."
            elif step.status is StepState.PLANNED:
                yield f"It would {do} {what}."
            elif step.status is StepState.NOOP:
                yield f"It did not {do} {what} ({_spelt(step.code)})."
