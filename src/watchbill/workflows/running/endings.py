"""Each way in which a run can fall short, as a typed failure."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

from watchbill.base.errors import BadInput, WatchbillError
from watchbill.base.failures import Failed, Failure, FailureClass, Phase
from watchbill.workflows.kernel.contracts import InvalidInput
from watchbill.workflows.kernel.runtime import (
    INVALID_OUTPUT,
    SUCCEEDED,
    CallLimitExceeded,
    NoAnswer,
    Result,
)
from watchbill.workflows.results.records import CallRecord, Coverage

_REMEDIES = {INVALID_OUTPUT: "Run it again, or use a stronger model."}


def is_kind(error: Exception, kind: Any) -> bool:
    """Whether this is one of the kernel's exceptions, from whichever frozen copy of the kernel."""
    return bool(getattr(error, "ending", None) == kind.ending)


@contextmanager
def as_bad_input() -> Iterator[None]:
    """Frozen code has its own error for input that it refuses."""
    try:
        yield
    except Exception as error:
        if not is_kind(error, InvalidInput):
            raise
        refusal = cast(InvalidInput, error)
        raise BadInput(refusal.code, refusal.message, refusal.remedy) from None


def explain_result(
    result: Result, calls: Sequence[CallRecord], covered: Coverage
) -> Failure | None:
    if result.status == SUCCEEDED:
        return None
    # When the provider was down, that is the cause, and better input would not have helped.
    reasons = {gap.reason for gap in covered.missing}
    left_gaps = [call for call in calls if call.failure and call.failure.message in reasons]
    if result.status != INVALID_OUTPUT and (outage := _last_outage(left_gaps)):
        return outage
    code = result.status.replace("_", "-")
    message = result.message or f"The workflow ended as {result.status}."
    remedy = _REMEDIES.get(result.status, "The workflow's own rules ended it so. Check its inputs.")
    return Failed(FailureClass.EXECUTION, Phase.VERIFY, code, message, remedy).failure


def explain_error(error: Exception, calls: Sequence[CallRecord]) -> Failure:
    match error:
        case Failed():
            return error.failure
        case _ if is_kind(error, NoAnswer) and (outage := _last_outage(calls)):
            return outage
        case WatchbillError():  # No fault of the configuration: tomorrow's files may be fine.
            return Failed.of(error, FailureClass.EXECUTION, Phase.CONTEXT).failure
        case OSError():
            return write_failure(error)
        case _ if is_kind(error, CallLimitExceeded):
            code, message = "call-limit", str(error)
            remedy = "Give less, or use a model with a longer context."
        case _:
            code, message = "workflow-error", f"{type(error).__name__}: {error}"
            remedy = "This is a fault in the workflow or in Watchbill. Report it with the record."
    return Failed(FailureClass.EXECUTION, Phase.WORK, code, message, remedy).failure


def write_failure(error: Exception) -> Failure:
    message = f"The run's files could not be written: {error}"
    remedy = "Check the free space and the permissions of the home and the output folder."
    kind = FailureClass.INFRASTRUCTURE
    return Failed(kind, Phase.RECORD, "write-failed", message, remedy).failure


def _last_outage(calls: Sequence[CallRecord]) -> Failure | None:
    failures = [call.failure for call in reversed(calls) if call.failure]
    return next((failure for failure in failures if failure.phase is not Phase.OUTPUT), None)
