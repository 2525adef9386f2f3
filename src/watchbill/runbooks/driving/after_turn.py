"""What follows a turn. These decisions read nothing and write nothing."""

from datetime import datetime, timedelta

from watchbill.automations.receipts import Diagnostic
from watchbill.automations.runs.history import Run
from watchbill.base.cancel import CancelReason
from watchbill.base.failures import FailureClass
from watchbill.base.phrases import words
from watchbill.runbooks.driving.automation import budget_in_words
from watchbill.runbooks.model import messages
from watchbill.runbooks.model.drive import Drive
from watchbill.runbooks.model.requests import OptionRequest, Pause

MAX_IDLE_TURNS = 3
BACKOFF = timedelta(minutes=2)
"""After a passing failure, such as a rate limit, for each turn in a row that achieved nothing."""
OUTAGE = timedelta(hours=20)
"""A turn that was put off for this long, and still failed, is for the owner to look at."""
AFTER_A_SKIP = timedelta(seconds=30)

MORE = "more"

_FOR_THE_OWNER = {FailureClass.CONFIGURATION, FailureClass.POLICY}
_NO_CREDIT = "no-credit"
_NOT_HELPED_BY_WAITING = {_NO_CREDIT, "empty-reply"}
"""Some models end a turn of reading with no words."""
_TOLD_TO_STOP = {CancelReason.OWNER, CancelReason.HALT}
_OPTIONS: dict[str, str] = {
    CancelReason.DEADLINE: "--turn-limit",
    "tool-cap": "--max-tool-calls",
    "token-cap": "--max-tokens",
    "cost-cap": "--max-cost",
    "output-cut-off": "--max-output-tokens",
}
"""The option that sets each limit of a turn, by the code of a turn that met it."""


def count(drive: Drive, run: Run, *, progressed: bool, now: datetime) -> Drive:
    """The drive after this turn."""
    diagnostic = run.diagnostic
    assert diagnostic is not None
    had_its_chance = diagnostic.code != CancelReason.SHUTDOWN
    idle = 0 if progressed else drive.idle + had_its_chance
    return drive.but(
        turns=drive.turns + (diagnostic.prompt_sent is not False),
        idle=idle,
        not_before=now + BACKOFF * max(idle, 1) if _is_passing(diagnostic) else None,
    )


def pause_after(drive: Drive, run: Run) -> Pause | None:
    """The pause that this turn calls for, given the drive as it was counted after it."""
    diagnostic = run.diagnostic
    assert diagnostic is not None
    cause = messages.one_line(diagnostic.message, 1000)
    see = f"See it with `watchbill result {run.run_id[:8]}`."
    if diagnostic.failure_class is FailureClass.BUDGET:
        return _spent(drive, diagnostic.remedy)
    if diagnostic.failure_class is FailureClass.UNKNOWN:
        return Pause(
            reason=f"Nobody saw how the last turn ended, so what it did is unknown. {cause}",
            question="Look at the files and at `watchbill audit`. Shall a fresh agent go on from"
            " the files as they are then?",
        )
    # A notice leaves the machine, so it has the kind and the remedy, and not what a provider said.
    if diagnostic.failure_class in _FOR_THE_OWNER or diagnostic.code == _NO_CREDIT:
        reason = f"The last turn failed: {words(diagnostic.code)}. {diagnostic.remedy} {see}"
        again = "If you change the preset, run `watchbill runbook drive` again before you resume."
        return Pause(reason=reason, question=again, blocked=True)
    if diagnostic.code == "blocked":
        return Pause(reason=f"{cause} {see}", blocked=True)
    if diagnostic.code in _TOLD_TO_STOP:
        return Pause(reason=f"The last turn was stopped. {cause}")
    if _is_passing(diagnostic) and run.ended_at and run.ended_at - run.scheduled_at > OUTAGE:
        reason = f"The last turn waited for its provider in vain ({words(diagnostic.code)}). {see}"
        return Pause(reason=reason, blocked=True)
    if drive.idle >= MAX_IDLE_TURNS:
        failed = f"in failure: {words(diagnostic.code)}. {_advice(diagnostic)}"
        ending = "by itself." if diagnostic.failure_class is None else failed
        reason = (
            f"{MAX_IDLE_TURNS} turns in a row made no progress: no checkpoint, and no changed file."
            f" The last one ended {ending} {see}"
        )
        return Pause(reason=reason, blocked=True)
    return None


def _is_passing(diagnostic: Diagnostic) -> bool:
    """`retryable` is of no use here: any call of a changing tool clears it."""
    is_outside = diagnostic.failure_class in (FailureClass.PROVIDER, FailureClass.INFRASTRUCTURE)
    return is_outside and diagnostic.code not in _NOT_HELPED_BY_WAITING


def _advice(diagnostic: Diagnostic) -> str:
    """A run's own remedy speaks of an automation's file, which a drive does not have."""
    if option := _OPTIONS.get(diagnostic.code):
        return f"To give a turn more, run `watchbill runbook drive` with a higher {option}."
    return "Resume once the cause is gone."


def _spent(drive: Drive, remedy: str) -> Pause:
    if drive.orders.budget:
        reason = f"There is no room for another turn in {budget_in_words(drive.orders)}. {remedy}"
        return Pause(reason=reason, blocked=True)
    more = f"Go on, with as much again: {budget_in_words(drive.orders)}."
    return Pause(
        reason=f"The budget is spent: {budget_in_words(drive.orders, drive.allowances)}.",
        options=(OptionRequest(id=MORE, summary=more),),
        blocked=True,
    )
