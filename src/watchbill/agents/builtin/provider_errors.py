"""From an exception in a model request to a typed failure, by its type and status alone."""

from pydantic_ai.exceptions import (
    ModelConnectionError,
    ModelContextWindowExceededError,
    ModelEmptyResponseError,
    ModelNotFoundError,
    ModelQuotaExceededError,
    ModelRequestRejectedError,
    UserError,
)

from watchbill.agents.provider_failures import (
    LLAMA_CPP_OVERFLOW,
    code_for_status,
    is_refusal,
    provider_failure,
)
from watchbill.agents.turn import Model
from watchbill.failures import Failed


def was_sent(error: Exception) -> bool:
    """False only when it is certain that the request never left."""
    if isinstance(error, ModelConnectionError):
        return error.phase not in ("pool", "connect")
    return not isinstance(error, UserError) or _status_of(error) != 0


def was_refused(error: Exception) -> bool:
    return is_refusal(_status_of(error))


def explain(error: Exception, model: Model, said: str) -> Failed:
    return provider_failure(_code_of(error), model, said or type(error).__name__, _status_of(error))


def _status_of(error: Exception) -> int:
    """Zero if there is none. For a redirect, only the SDK's own exception has it."""
    return int(getattr(error, "status_code", 0) or getattr(error.__cause__, "status_code", 0))


def _code_of(error: Exception) -> str:
    status = _status_of(error)
    if isinstance(error, ModelQuotaExceededError):
        return "no-credit"
    if isinstance(error, ModelNotFoundError) and status not in (401, 403):
        return "unknown-model"
    overflowed = getattr(error, "provider_error_type", None) == LLAMA_CPP_OVERFLOW
    if isinstance(error, ModelContextWindowExceededError) or overflowed:
        return "prompt-too-long"
    if status >= 300:
        return code_for_status(status)
    if isinstance(error, ModelConnectionError):
        return "provider-unreachable"
    if isinstance(error, UserError | ModelRequestRejectedError):
        return "unsupported-request"
    return "empty-reply" if isinstance(error, ModelEmptyResponseError) else "malformed-reply"
