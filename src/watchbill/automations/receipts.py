"""What an executor hands back, and the diagnostic that the ledger makes of it."""

from datetime import datetime
from enum import StrEnum
from functools import lru_cache

from pydantic import JsonValue

from watchbill.agents.journal import Step
from watchbill.agents.turn import ToolCall, Usage
from watchbill.automations.states import RunStatus
from watchbill.base.failures import Failure, FailureClass, Phase
from watchbill.base.phrases import words
from watchbill.base.records import Record
from watchbill.changes.bases import Base
from watchbill.changes.checks.verification import Verification
from watchbill.changes.diffs import FileDiff
from watchbill.changes.work import Edits, Kept
from watchbill.changes.worktrees import Branch


class SideEffects(StrEnum):
    NONE = "none"
    POSSIBLE = "possible"
    UNKNOWN = "unknown"


class Settlement(StrEnum):
    NONE = "none"
    FINALISED = "finalised"
    RELEASED = "released"
    CARRIED = "carried"
    """Kept for the retry of an idempotent routine."""


class Entry(Record):
    """One step of a transcript."""

    role: str
    """`system`, `user`, `assistant` or `tool`."""
    text: str


class DryChanges(Record):
    """What a dry run did to the copy that was thrown away."""

    diffstat: str
    files: tuple[FileDiff, ...]


class Result(Record):
    """All that a run produced."""

    output: str = ""
    data: JsonValue = None
    cut_off: bool = False
    cautions: tuple[str, ...] = ()
    """What the owner should know before trusting the output, which is then never suppressed."""
    tool_calls: tuple[ToolCall, ...] = ()
    transcript: tuple[Entry, ...] = ()
    """For a run with a journal, this and the calls are read from there, and not stored here."""
    trimmed: bool = False
    """Whether the transcript and the tool calls were shortened to fit the ledger."""
    base: Base | None = None
    """Where its worktree started."""
    branch: Branch | None = None
    kept: Kept | None = None
    edits: Edits | None = None
    would_change: DryChanges | None = None
    verification: Verification | None = None


REPEATED = "repeated"
"""The code of a success whose answer the owner has just been given."""
CONTEXT_EMPTY, CONTEXT_UNCHANGED = "context-empty", "context-unchanged"
"""The codes of a success that found nothing to do."""

NO_USAGE = Usage()
UNKNOWN_USAGE = Usage(input_tokens=None, output_tokens=None, cost=None)
NO_RESULT = Result()

_STATUS_BY_CLASS = {
    FailureClass.TIMEOUT: RunStatus.TIMED_OUT,
    FailureClass.CANCELLED: RunStatus.CANCELLED,
    FailureClass.UNKNOWN: RunStatus.UNKNOWN,
}


class Receipt(Record):
    failure: Failure | None = None
    code: str = "ok"
    """For a success: why it ended as it did."""
    began: bool = True
    """False only when it is certain that nothing was sent or called, which frees the budget."""
    prompt_sent: bool | None = False
    side_effects: SideEffects = SideEffects.NONE
    usage: Usage = NO_USAGE
    result: Result = NO_RESULT
    steps: tuple[Step, ...] = ()
    """The end of the journal, as far as it may not be stored yet."""
    context_digest: str | None = None
    key_fingerprint: str | None = None
    additions_sent: tuple[str, ...] = ()
    """The ids of the additions that were in a prompt which reached the model."""

    @property
    def status(self) -> RunStatus:
        if self.failure is None:
            return RunStatus.SUCCEEDED
        return _STATUS_BY_CLASS.get(self.failure.failure_class, RunStatus.FAILED)

    @property
    def did_its_work(self) -> bool:
        return self.failure is None and self.code not in (CONTEXT_EMPTY, CONTEXT_UNCHANGED)

    @property
    def ending(self) -> str:
        """How it ended, for a sentence."""
        cause = f" ({words(self.failure.code)})" if self.failure else ""
        return words(self.status) + cause

    @property
    def summary(self) -> str:
        """For the log."""
        code = self.failure.code if self.failure else self.code
        return self.status if code == "ok" else f"{self.status} ({code})"


class PutOff(Record):
    """Why a task waits for its provider, and what its attempt has used so far."""

    failure: Failure
    times: int
    usage: Usage

    @property
    def has_spent(self) -> bool:
        return self.usage.tokens != 0


class Wait(Record):
    """Why an event cannot run yet. A halt, a pause and a circuit need no words here."""

    code: str
    message: str = ""
    remedy: str = ""
    until: datetime | None = None


def not_begun(failure: Failure) -> Receipt:
    return Receipt(failure=failure, began=False)


def lost(code: str, message: str, phase: Phase = Phase.WORK) -> Receipt:
    """The receipt for work whose end nobody saw."""
    failure = Failure(
        failure_class=FailureClass.UNKNOWN,
        phase=phase,
        code=code,
        message=message,
        remedy="Check whether its work was done before you run it again.",
    )
    return Receipt(
        failure=failure, prompt_sent=None, side_effects=SideEffects.UNKNOWN, usage=UNKNOWN_USAGE
    )


def unstored(receipt: Receipt) -> Receipt:
    """The receipt for work that ended, and whose result cannot be kept."""
    message = "The work ended, but its result could not be written."
    known = {"prompt_sent": receipt.prompt_sent, "usage": receipt.usage, "steps": receipt.steps}
    return lost("artifact-write-failed", message, Phase.RECORD).model_copy(update=known)


class Diagnostic(Record):
    failure_class: FailureClass | None
    phase: Phase | None
    code: str
    message: str
    remedy: str
    retryable: bool
    prompt_sent: bool | None
    side_effects: SideEffects
    budget: Settlement


def diagnose(receipt: Receipt, settlement: Settlement) -> Diagnostic:
    return _diagnostic(
        receipt.failure, receipt.code, receipt.prompt_sent, receipt.side_effects, settlement
    )


@lru_cache(maxsize=16)  # The runs of a batch mostly end alike, and then share one record.
def _diagnostic(
    failure: Failure | None,
    code: str,
    prompt_sent: bool | None,
    side_effects: SideEffects,
    settlement: Settlement,
) -> Diagnostic:
    return Diagnostic(
        failure_class=failure.failure_class if failure else None,
        phase=failure.phase if failure else None,
        code=failure.code if failure else code,
        message=failure.message if failure else "",
        remedy=failure.remedy if failure else "",
        retryable=bool(failure and failure.retryable and side_effects is SideEffects.NONE),
        prompt_sent=prompt_sent,
        side_effects=side_effects,
        budget=settlement,
    )
