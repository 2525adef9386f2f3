"""From an exception in a model request to a typed failure, by its type and status alone."""

import json
import sys
from datetime import datetime

from pydantic_ai.exceptions import (
    ModelAuthenticationError,
    ModelConnectionError,
    ModelContextWindowExceededError,
    ModelEmptyResponseError,
    ModelNotFoundError,
    ModelQuotaExceededError,
    ModelRequestRejectedError,
    ModelServerError,
    UserError,
)

from watchbill.agents.providers.provider_failures import provider_failure
from watchbill.agents.providers.rejections import Rejection, error_in, reason_in
from watchbill.agents.turn import Model
from watchbill.base.failures import Failed


def was_sent(error: Exception) -> bool:
    """False only when it is certain that the request never left."""
    if _login_problem(error):
        return False
    if isinstance(error, ModelConnectionError):
        return error.phase not in ("pool", "connect")
    return not isinstance(error, UserError) or _status_of(error) != 0


def was_refused(error: Exception) -> bool:
    return _status_of(error) >= 300


def words_of(error: Exception) -> str:
    """The provider's own, where there are any, and otherwise the library's."""
    if was_refused(error):
        return reason_in(getattr(error, "body", None))
    sent = _error_in_body(error)
    return str(error) if sent is None else reason_in(sent)


def explain(error: Exception, model: Model, said: str, now: datetime) -> Failed:
    sent, headers = _error_in_body(error), getattr(error, "headers", None) or {}
    rejection = Rejection(_status_of(error), headers, sent if isinstance(sent, dict) else {}, now)
    code = _login_problem(error) or rejection.exact_code or _code_of(error, rejection)
    said = said or ("" if was_refused(error) else type(error).__name__)
    return provider_failure(code, model, said, rejection)


def _login_problem(error: Exception) -> str | None:
    """The library passes on, as they are, the errors of renewing a login to Google's cloud."""
    google = sys.modules.get("google.auth.exceptions")
    if google is None or not isinstance(error, google.GoogleAuthError):
        return None
    is_passing = isinstance(error, google.TransportError) or error.retryable
    return "provider-unreachable" if is_passing else "rejected-login"


def _status_of(error: Exception) -> int:
    """Zero if there is none. For a redirect, only the SDK's own exception has it."""
    return int(getattr(error, "status_code", 0) or getattr(error.__cause__, "status_code", 0))


def _error_in_body(error: Exception) -> object:
    """OpenAI's SDK takes it out of the body of an error status. Otherwise it is under a key."""
    body = getattr(error, "body", None)
    if isinstance(body, list):
        return error_in(body) or None
    if not isinstance(body, dict):
        return None
    whole = body if _status_of(error) >= 300 or getattr(error, "in_stream", False) else None
    return body.get("error", body.get("Error", whole))


def _code_of(error: Exception, rejection: Rejection) -> str:
    status = _status_of(error)
    if isinstance(error, ModelQuotaExceededError):
        return "no-credit"
    if isinstance(error, ModelNotFoundError) and status not in (401, 403):
        return "unknown-model"
    if isinstance(error, ModelContextWindowExceededError):
        return "prompt-too-long"
    sent = _error_in_body(error)
    if isinstance(error, ModelAuthenticationError):  # Google says so with a 400.
        return "rejected-key"
    if isinstance(error, ModelServerError) and status >= 300:  # Bedrock says so with a 424.
        return "provider-error"
    if status >= 300:
        return rejection.code
    if isinstance(error, ModelConnectionError):
        return "provider-unreachable"
    if isinstance(error, UserError | ModelRequestRejectedError):
        return "unsupported-request"
    # A busy server may send its 200 at once, then blank lines, and then an error or nothing.
    cause = error.__cause__
    if sent is not None or (isinstance(cause, json.JSONDecodeError) and not cause.doc.strip()):
        return "broken-off"
    return "broken-off" if isinstance(error, ModelEmptyResponseError) else "malformed-reply"
