"""Why work did not succeed. A failure is made where it happens, never guessed from error text."""

from enum import StrEnum
from typing import Any, Self

from watchbill.base.errors import WatchbillError
from watchbill.base.records import Record


class FailureClass(StrEnum):
    CONFIGURATION = "configuration"
    POLICY = "policy"
    BUDGET = "budget"
    PROVIDER = "provider"
    EXECUTION = "execution"
    INFRASTRUCTURE = "infrastructure"
    TIMEOUT = "timeout"
    CANCELLED = "cancelled"
    UNKNOWN = "unknown"


class Phase(StrEnum):
    ADMISSION = "admission"
    SETUP = "setup"
    CONTEXT = "context"
    MODEL = "model"
    TOOL = "tool"
    OUTPUT = "output"
    VERIFY = "verify"
    WORK = "work"
    RECORD = "record"


class Failure(Record):
    failure_class: FailureClass
    phase: Phase
    code: str
    message: str
    """The cause. It may quote a provider or name a path, so it stays in the run's record."""
    remedy: str
    """What to do. It goes into notices, so it holds no prompt, output or path."""
    retryable: bool = False
    """Whether the cause is known to be transient."""
    retry_after: float | None = None
    """Set when waiting is the cure: for at least this many seconds, or zero if nobody knows."""


class Failed(Exception):
    """Carries a failure out to whoever writes the reply or the receipt."""

    def __init__(
        self,
        failure_class: FailureClass,
        phase: Phase,
        code: str,
        message: str,
        remedy: str,
        *,
        retryable: bool = False,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.failure = Failure(
            failure_class=failure_class,
            phase=phase,
            code=code,
            message=message,
            remedy=remedy,
            retryable=retryable,
            retry_after=retry_after,
        )

    @classmethod
    def of(cls, error: WatchbillError, kind: FailureClass, phase: Phase, **retry: Any) -> Self:
        return cls(kind, phase, error.code, error.message, error.remedy, **retry)
