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

from watchbill.agents.turn import Model
from watchbill.failures import Failed, FailureClass, Phase

_LLAMA_CPP_OVERFLOW = "exceed_context_size_error"
_TRY_LATER = "Try again later. Set max_retries to have Watchbill do so."
_CHECK_ADDRESS = "Check the provider's base_url and api in config.toml. Most addresses end in /v1."


def was_sent(error: Exception) -> bool:
    """False only when it is certain that the request never left."""
    if isinstance(error, ModelConnectionError):
        return error.phase not in ("pool", "connect")
    return not isinstance(error, UserError) or _status_of(error) != 0


def was_refused(error: Exception) -> bool:
    """Whether the provider turned the request down, and so used no tokens on it."""
    status = _status_of(error)
    return 300 <= status < 500 and status != 408


def explain(error: Exception, model: Model, said: str) -> Failed:
    """`said` is the error's text without secrets. It is quoted, and decides nothing."""
    failure_class, code, problem, remedy = _classify(error, model)
    message = f"{model} {problem}: {said or type(error).__name__}"
    transient = code in ("provider-unreachable", "rate-limited", "provider-error")
    return Failed(failure_class, Phase.MODEL, code, message, remedy, retryable=transient)


def empty_reply(model: Model) -> Failed:
    remedy = "Run it again. If it recurs, have the prompt ask for an answer in every case."
    message = f"{model} answered with nothing."
    return Failed(FailureClass.PROVIDER, Phase.MODEL, "empty-reply", message, remedy)


def _status_of(error: Exception) -> int:
    """Zero if there is none. For a redirect, only the SDK's own exception has it."""
    return int(getattr(error, "status_code", 0) or getattr(error.__cause__, "status_code", 0))


def _classify(error: Exception, model: Model) -> tuple[FailureClass, str, str, str]:
    status = _status_of(error)
    if isinstance(error, ModelQuotaExceededError):
        # Not configuration: a top-up changes nothing here that would close a circuit again.
        remedy = "Top up the account, or raise its spending limit."
        return FailureClass.PROVIDER, "no-credit", "has no credit left", remedy
    if status in (401, 403):
        variable = model.api_key_env or "a variable, name it in the provider's api_key_env,"
        remedy = f"Put a valid key in {variable} and check that it may use this model."
        return FailureClass.CONFIGURATION, "rejected-key", "rejected the key", remedy
    if isinstance(error, ModelNotFoundError):
        remedy = f"Check the model's name, and that the server has it. {_CHECK_ADDRESS}"
        return FailureClass.CONFIGURATION, "unknown-model", "was not found", remedy
    if 300 <= status < 400:
        return FailureClass.CONFIGURATION, "provider-moved", "redirected it", _CHECK_ADDRESS
    overflowed = getattr(error, "provider_error_type", None) == _LLAMA_CPP_OVERFLOW
    if isinstance(error, ModelContextWindowExceededError) or status == 413 or overflowed:
        remedy = "Shorten the prompt or its context, or use a model with a longer context."
        return FailureClass.EXECUTION, "prompt-too-long", "cannot take this much text", remedy
    if status == 429:
        return FailureClass.PROVIDER, "rate-limited", "is limiting requests", _TRY_LATER
    if status == 408 or status >= 500:
        return FailureClass.PROVIDER, "provider-error", f"failed with HTTP {status}", _TRY_LATER
    if status >= 400:
        remedy = "Read the provider's reason in the run's result, and change what it objects to."
        return FailureClass.PROVIDER, "rejected-request", "refused the request", remedy
    if isinstance(error, ModelConnectionError):
        remedy = "Check the network, the provider's base_url, and that its server is running."
        return FailureClass.PROVIDER, "provider-unreachable", "could not be reached", remedy
    if isinstance(error, UserError | ModelRequestRejectedError):
        remedy = "Choose another model, or leave out the tool, schema or setting in question."
        return FailureClass.CONFIGURATION, "unsupported-request", "cannot do this", remedy
    if isinstance(error, ModelEmptyResponseError):
        return FailureClass.PROVIDER, "empty-reply", "answered with nothing", _TRY_LATER
    return FailureClass.PROVIDER, "malformed-reply", "sent an unreadable reply", _CHECK_ADDRESS
