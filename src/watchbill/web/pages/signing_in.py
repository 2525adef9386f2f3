"""Exchanging the link that `watchbill open` prints for a cookie and its key, and ending them."""

from fastapi import APIRouter, Request, Response
from starlette.responses import PlainTextResponse

from watchbill.web import addresses
from watchbill.web.credentials import SESSION_LIFE, Credentials
from watchbill.web.parts import Parts
from watchbill.web.problems import TurnedAway
from watchbill.web.rendering import entrance, go_to

router = APIRouter()


@router.get("/sign-in")
def open_link(parts: Parts, ticket: str = "") -> Response:
    """The page's script uses the link up, so a chat's preview of it neither does nor gets in."""
    if not Credentials.current(parts.instance).is_ticket(ticket.strip()):
        raise _dead_link()
    return entrance()


@router.post("/sign-in")
def sign_in(request: Request, parts: Parts, ticket: str = "") -> Response:
    credentials = Credentials.current(parts.instance)
    session = credentials.session_for(ticket.strip())
    if session is None:
        raise _dead_link()
    response = PlainTextResponse(credentials.key_of(session))
    # Lax, so that a notice's link opens signed in. No GET changes anything.
    response.set_cookie(
        credentials.cookie_name,
        session,
        max_age=int(SESSION_LIFE.total_seconds()),
        httponly=True,
        samesite="lax",
        secure=addresses.came_by_tls(request, parts.instance.config.latest().public_url),
    )
    return response


@router.post("/sign-out")
def sign_out(request: Request, parts: Parts) -> Response:
    credentials = Credentials.current(parts.instance)
    credentials.end_session(request.cookies.get(credentials.cookie_name, ""))
    response = go_to("/")
    response.delete_cookie(credentials.cookie_name)
    return response


def _dead_link() -> TurnedAway:
    message = "This link has been used, has expired, or is not whole."
    remedy = "`watchbill open` prints a new one. Add `--public` for a phone."
    return TurnedAway(401, "dead-link", message, remedy)
