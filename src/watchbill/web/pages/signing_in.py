"""Exchanging the link that `watchbill open` prints for a cookie."""

from fastapi import APIRouter, Request, Response

from watchbill.web import addresses
from watchbill.web.credentials import SESSION_LIFE, Credentials
from watchbill.web.parts import Parts
from watchbill.web.problems import TurnedAway
from watchbill.web.rendering import go_to

router = APIRouter()


@router.get("/sign-in")
def sign_in(request: Request, parts: Parts, ticket: str = "") -> Response:
    credentials = Credentials.current(parts.instance)
    session = credentials.session_for(ticket.strip())
    if session is None:
        message = "This link has expired, or is not whole."
        remedy = "`watchbill open` prints a new one. Add `--public` for a phone."
        raise TurnedAway(401, "dead-link", message, remedy)
    response = go_to("/")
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
def sign_out(parts: Parts) -> Response:
    response = go_to("/")
    response.delete_cookie(Credentials.current(parts.instance).cookie_name)
    return response
