"""One request on the wire, beneath the providers' SDKs.

A request goes out with the resolved key, whatever the environment says. The SDKs read keys, account
ids and extra headers from it, so they are given a placeholder for a key, and each request's headers
are rebuilt here. Redirects are not followed. A reply is held to its limits on size and silence.
"""

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import httpx2

from watchbill.agents.providers.reply_limits import Room, timeout_for
from watchbill.agents.turn import Model

PLACEHOLDER_KEY = "unused"

_PROTOCOL_HEADERS = frozenset(
    {
        "accept",
        "accept-encoding",
        "anthropic-beta",
        "anthropic-version",
        "content-length",
        "content-type",
        "host",
        "user-agent",
    }
)
_LOGIN_HEADERS = frozenset({"authorization", "x-goog-user-project"})
_STARTS_OF_A_STREAM = (b"data:", b"event:", b":")


@dataclass
class Exchange:
    model: Model
    key_headers: dict[str, str] = field(repr=False)
    room: Room
    unstreamed: httpx2.Response | None = None
    """A whole reply that came in place of a stream. It answers the next request, unsent."""


class NotStreamed(Exception):
    pass


current: ContextVar[Exchange] = ContextVar("exchange")


class ModelClient(httpx2.AsyncClient):
    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        exchange = current.get()
        stream = exchange.model.stream is not False
        if exchange.unstreamed is not None:
            return exchange.unstreamed
        kept = _PROTOCOL_HEADERS | (_LOGIN_HEADERS if exchange.model.cloud_login else set())
        for name in request.headers.keys() - kept:
            del request.headers[name]
        request.headers.update(exchange.key_headers)
        request.extensions["timeout"] = timeout_for(exchange.model).as_dict()
        sent = await super().send(request, stream=True, follow_redirects=False)
        response = exchange.room.bound(sent)
        if stream and "text/event-stream" in response.headers.get("content-type", ""):
            return response
        try:
            body = await response.aread()
        finally:
            await response.aclose()
        if stream and response.is_success and not body.lstrip().startswith(_STARTS_OF_A_STREAM):
            exchange.unstreamed = response
            raise NotStreamed
        return response
