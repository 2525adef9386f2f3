"""Errors as responses: JSON for a program and a page for a person, each with its stable code."""

from http import HTTPStatus

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response

from watchbill.base.errors import BadInput, WatchbillError
from watchbill.base.records import Record
from watchbill.ledger import LedgerUnavailable
from watchbill.ledger.schema import storable
from watchbill.web.rendering import templates

HANDLED = (WatchbillError, RequestValidationError, HTTPException, Exception)

_FOR_PROGRAMS = ("/api/", "/metrics", "/healthz")
_STATUS_BY_CODE = {
    "bad-signature": 401,
    "not-found": 404,
    "unknown-run": 404,
    "event-too-large": 413,
    "backlog-full": 429,
}
_HEADERS_BY_CODE = {"backlog-full": {"retry-after": "60"}}
_HEADERS = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}}


class Problem(Record):
    code: str
    message: str
    remedy: str


class ErrorBody(Record):
    error: Problem


class TurnedAway(WatchbillError):
    """A request that is wrong as HTTP, whatever it asks for."""

    def __init__(self, status: int, code: str, message: str, remedy: str) -> None:
        super().__init__(code, message, remedy)
        self.status = status


def respond(request: Request, raised: Exception) -> Response:
    error = _in_words(raised)
    if isinstance(error, LedgerUnavailable) and not getattr(request.state, "is_owner", False):
        # The cause names a path, or a database's address and user.
        remedy = "Try again. If it persists, `watchbill doctor` names the cause."
        error = LedgerUnavailable(error.code, "The ledger cannot be used.", remedy)
    status = _status(error)
    problem = Problem(
        code=error.code, message=storable(error.message), remedy=storable(error.remedy)
    )
    headers = _HEADERS_BY_CODE.get(error.code) or _HEADERS.get(status)
    if request.scope["path"].startswith(_FOR_PROGRAMS):
        return JSONResponse(ErrorBody(error=problem).model_dump(), status, headers)
    shown = {"problem": problem, "status": status, "is_toast": request.method == "POST"}
    page = templates().get_template("problem.html").render(shown)
    return HTMLResponse(page, status, headers)


def _in_words(raised: Exception) -> WatchbillError:
    if isinstance(raised, WatchbillError):
        return raised
    if isinstance(raised, RequestValidationError):
        if isinstance(raised.body, bytes):  # It was left unparsed.
            message = "The body is not marked as JSON, so nothing was changed."
            return BadInput("invalid-input", message, "Send `Content-Type: application/json`.")
        first = raised.errors()[0]
        message = f"{'.'.join(map(str, first['loc']))[:200]}: {first['msg']}"
        return BadInput("invalid-input", message, "Nothing was changed.")
    if isinstance(raised, HTTPException):
        phrase = HTTPStatus(raised.status_code).phrase
        remedy = "Check the address and the method. /api/v1/openapi.json lists those of the API."
        code = phrase.lower().replace(" ", "-")
        return TurnedAway(raised.status_code, code, f"{phrase.capitalize()}.", remedy)
    remedy = "The log of `watchbill serve` has the cause."
    return TurnedAway(500, "internal-error", "The console met an error of its own.", remedy)


def _status(error: WatchbillError) -> int:
    if isinstance(error, TurnedAway):
        return error.status
    if isinstance(error, LedgerUnavailable):
        return 503
    return _STATUS_BY_CODE.get(error.code, 400 if isinstance(error, BadInput) else 409)
