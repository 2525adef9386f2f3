"""What every request passes before any route sees it.

In order: the Host, which defeats DNS rebinding; who is calling; their rate; whether their role may
use that path, where all but the listed paths are the owner's; the size of the body; and, for a
change that rests on a cookie, its origin and key. The body is read whole here, so a slow
sender holds no thread and no lock. A webhook has no caller: its route checks the signature.

A cookie alone opens nothing, since browsers send it to every port of the host. It needs its key,
which `static/enter.js` keeps where only the console's own origin can read it.
"""

import asyncio
import re
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import parse_qs

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from watchbill.app.assembly import Assembly
from watchbill.app.checkups import Checkups
from watchbill.automations.events.queue import MAX_PAYLOAD_BYTES
from watchbill.base.errors import WatchbillError
from watchbill.ledger import LedgerUnavailable
from watchbill.web import addresses, problems
from watchbill.web.credentials import Credentials, Role, same
from watchbill.web.problems import TurnedAway
from watchbill.web.rates import COOKIES, WEBHOOKS, Allowances
from watchbill.web.rendering import entrance

MAX_BODY_BYTES = 128 * 1024
BODY_SECONDS = 10

_OPEN = re.compile(r"/healthz|/sign-in|/static/[\w.-]+")
_WEBHOOK = re.compile(r"POST /api/v1/automations/[^/]+/webhook")
_LARGE = re.compile(r"/api/v1/(automations/[^/]+/(trigger|webhook)|drafts/.+)|/editor")
_ALSO_FOR = {
    Role.TRIGGER: re.compile(r"POST /api/v1/(automations|goals)/[^/]+/trigger"),
    Role.METRICS: re.compile(r"GET /metrics"),
}
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
        " connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    # With `no-referrer`, browsers would send `Origin: null` with a form.
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "x-dns-prefetch-control": "off",
    "cache-control": "no-store",
}


@dataclass(frozen=True)
class Caller:
    role: Role | None = None
    key: str | None = None
    """Of the session whose cookie came. Without it in a header, there is no role yet."""


class _KeyNeeded(Exception):
    """A signed-in browser followed a link, which cannot carry the key."""


class Guard:
    def __init__(self, site: ASGIApp, assembly: Assembly, checkups: Checkups) -> None:
        self._checkups = checkups
        self._site = site
        self._assembly = assembly
        self._instance = assembly.instance
        self._allowances = Allowances(assembly.instance.clock)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        if scope["type"] != "http":
            return
        request = Request(scope, receive)
        with suppress(ClientDisconnect):
            try:
                body = await self._admit(request)
            except _KeyNeeded:
                await entrance()(scope, receive, send_with_headers)
            except WatchbillError as error:
                await problems.respond(request, error)(scope, receive, send_with_headers)
            else:
                await self._site(scope, _replaying(body, receive), send_with_headers)

    async def _admit(self, request: Request) -> bytes:
        public_url = self._instance.config.latest().public_url
        _check_host(request, public_url)
        request.state.assembly, request.state.checkups = self._assembly, self._checkups
        if _WEBHOOK.fullmatch(f"{request.method} {request.scope['path']}"):
            self._check_rate(WEBHOOKS)
            return await _read(request)
        try:
            caller = await run_in_threadpool(self._identify, request)
        except LedgerUnavailable:
            if not _OPEN.fullmatch(request.scope["path"]):
                raise
            caller = Caller()  # The page that tells of the outage needs its styles.
        self._check_rate(caller.role or (COOKIES if caller.key else None))
        if _OPEN.fullmatch(request.scope["path"]):
            body = await _read(request)
        elif caller.key and request.method not in ("GET", "HEAD"):
            body = await _read(request)  # A form has the key in its body.
            _check_change(request, body, caller.key, public_url)
            caller = Caller(Role.OWNER, caller.key)
        elif caller.key and not caller.role and _follows_a_link(request):
            raise _KeyNeeded
        else:
            _check_role(request, caller.role)
            body = await _read(request)
        request.state.is_owner = caller.role is Role.OWNER
        request.state.csrf = (caller.role and caller.key) or ""
        return body

    def _check_rate(self, whose: str | None) -> None:
        if not self._allowances.take(whose):
            raise TurnedAway(429, "too-many-requests", "Requests come too fast.", "Wait a second.")

    def _identify(self, request: Request) -> Caller:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return Caller(Credentials.current(self._instance).role_of(token.strip()))
        if request.cookies:
            credentials = Credentials.current(self._instance)
            cookie = request.cookies.get(credentials.cookie_name, "")
            if credentials.is_session(cookie):
                key = credentials.key_of(cookie)
                has_key = same(request.headers.get("x-csrf-token", ""), key)
                return Caller(Role.OWNER if has_key else None, key)
        return Caller()


def _check_host(request: Request, public_url: str | None) -> None:
    if not (addresses.is_loopback(request) or addresses.is_public(request, public_url)):
        remedy = "Use 127.0.0.1, or set public_url in config.toml to this address."
        raise TurnedAway(400, "unknown-host", "The console does not answer to this name.", remedy)


def _follows_a_link(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "")


def _check_role(request: Request, role: Role | None) -> None:
    path = request.scope["path"]
    if role is Role.OWNER:
        return
    if role is None:
        remedy = (
            "On the machine where Watchbill runs, `watchbill open` prints a link that signs a"
            " browser in (add `--public` for a phone), and `watchbill token` a bearer token for a"
            " program."
        )
        raise TurnedAway(401, "not-signed-in", "You are not signed in.", remedy)
    if not _ALSO_FOR[role].fullmatch(f"{request.method} {path}"):
        message = f"A {role} token cannot do this."
        raise TurnedAway(403, "wrong-token", message, "Use the one that `watchbill token` prints.")


async def _read(request: Request) -> bytes:
    limit = MAX_PAYLOAD_BYTES if _LARGE.fullmatch(request.scope["path"]) else MAX_BODY_BYTES
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit:
                    message = f"The request is larger than {limit:,} bytes."
                    raise TurnedAway(413, "body-too-large", message, "Send less.")
    except TimeoutError:
        message = f"The request did not arrive within {BODY_SECONDS} seconds."
        raise TurnedAway(408, "request-timeout", message, "Send it again.") from None
    return bytes(body)


def _check_change(request: Request, body: bytes, expected: str, public_url: str | None) -> None:
    """SameSite is not enough: to a browser, every port of this machine is the same site."""
    origin = request.headers.get("origin")
    is_own = origin in (None, public_url) or (
        addresses.is_loopback(request) and origin == f"http://{request.headers['host'].lower()}"
    )
    in_form = parse_qs(body.decode(errors="replace")).get("csrf", [""])[0]
    offered = request.headers.get("x-csrf-token", in_form)
    if not (is_own and same(offered, expected)):
        message = "This request did not come from a page of the console, so nothing was changed."
        raise TurnedAway(403, "csrf", message, "Load the page again, and repeat it there.")


def _replaying(body: bytes, receive: Receive) -> Receive:
    waiting = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return waiting.pop() if waiting else await receive()

    return replay
