"""The relay's side that faces the provider: one try at a request, read to its end."""

import json
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import httpx2

from watchbill.agents.hosts.wires import Answer, Json, Wire
from watchbill.agents.providers.network import (
    may_use_proxy,
    unusable_proxy,
)
from watchbill.agents.providers.provider_failures import provider_failure, unusable_address
from watchbill.agents.providers.rejections import Rejection, error_in, reason_in
from watchbill.agents.providers.reply_limits import ReplyTooLarge, Room, timeout_for
from watchbill.agents.providers.vendors import vendor_of
from watchbill.agents.turn import Model
from watchbill.agents.turn_state import TurnState
from watchbill.base.failures import Failed, Phase
from watchbill.base.network import tls_context

_MAX_ERROR_BYTES = 64 * 1024
_NOT_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)
_UNREADABLE = (httpx2.SSEError, ValueError, LookupError, TypeError, AttributeError, RecursionError)


@dataclass(frozen=True)
class Upstream:
    wire: Wire
    base_url: str
    key_headers: Mapping[str, str] = field(repr=False)

    async def ask(
        self,
        turn_state: TurnState,
        request: Json,
        headers: Mapping[str, str],
        query: str,
        room: Room,
    ) -> tuple[Answer, str]:
        """The answer, and its stream for the host. Settles the request that the meter began."""
        model, meter = turn_state.turn.agent.model, turn_state.meter
        received: list[str] = []  # Parsed only at the end: that takes ten times the memory.
        try:
            async for data in self._exchange(model, request, headers, query, room):
                received.append(data)
            events = list(map(json.loads, received))
            answer = self.wire.read(events)
            answer.events = events
            stream = self.wire.write(events)
        except Failed:
            meter.not_sent()
            raise
        except (httpx2.InvalidURL, UnicodeEncodeError) as error:
            meter.not_sent()
            raise unusable_address(model, error) from error
        except _Rejection as rejection:
            meter.refused()
            raise _explain(rejection, turn_state) from None
        except ReplyTooLarge:
            raise provider_failure("reply-too-large", model, f"over {room}") from None
        except _UNREADABLE as error:
            said = turn_state.quote(repr(error))
            raise provider_failure("malformed-reply", model, said) from error
        except httpx2.HTTPError as error:
            if isinstance(error, _NOT_SENT):
                meter.not_sent()
            with suppress(*_UNREADABLE):
                meter.answered(self.wire.read(list(map(json.loads, received))).used)
            said = turn_state.quote(str(error) or type(error).__name__)
            raise provider_failure("provider-unreachable", model, said) from error
        meter.answered(
            answer.used, answer.used.billed if vendor_of(model) == "openrouter" else None
        )
        if answer.error is not None:
            raise _explain(_Rejection(200, {}, json.dumps({"error": answer.error})), turn_state)
        return answer, stream

    async def _exchange(
        self, model: Model, request: Json, headers: Mapping[str, str], query: str, room: Room
    ) -> AsyncIterator[str]:
        url = f"{self.base_url}{self.wire.PATH}?{query}".removesuffix("?")
        body = json.dumps(request, separators=(",", ":"))
        sent = {**headers, **self.key_headers}
        timeout = timeout_for(model)
        async with (
            self._client() as client,
            client.stream("POST", url, content=body, headers=sent, timeout=timeout) as response,
        ):
            # ChatGPT's backend leaves the type out.
            kind = response.headers.setdefault("content-type", "text/event-stream")
            if not response.is_success or "json" in kind:
                start = await _start_of(response)
                # A busy server may send its 200 at once, then blank lines, and then an error.
                if response.is_success and start.strip() and not _error_in(start):
                    raise ValueError("The server did not stream its reply, as a host needs.")
                raise _Rejection(response.status_code, response.headers, start)
            async for event in httpx2.EventSource(
                room.bound(response), max_event_size=2 * room.size
            ):
                if event.data not in ("", "[DONE]"):
                    yield event.data

    def _client(self) -> httpx2.AsyncClient:
        """A new one for each request, because a kept connection may have been closed meanwhile."""
        proxied = may_use_proxy(self.base_url)
        try:
            return httpx2.AsyncClient(verify=tls_context(), trust_env=proxied)
        except (ImportError, ValueError, httpx2.InvalidURL) as error:
            raise unusable_proxy(Phase.SETUP) from error


@dataclass
class _Rejection(Exception):
    status: int
    headers: Mapping[str, str]
    body: str


async def _start_of(response: httpx2.Response) -> str:
    async for chunk in response.aiter_bytes(_MAX_ERROR_BYTES):
        return chunk.decode(errors="replace")
    return ""


def _error_in(body: str) -> Json:
    try:
        return error_in(json.loads(body))
    except _UNREADABLE:
        return {}


def _explain(sent: _Rejection, turn_state: TurnState) -> Failed:
    agent, error = turn_state.turn.agent, _error_in(sent.body)
    rejection = Rejection(sent.status, sent.headers, error, turn_state.cancel.clock.now())
    code = rejection.code
    if code == "rejected-key" and agent.login:
        code = "rejected-login"
    return provider_failure(code, agent.model, turn_state.quote(reason_in(sent.body)), rejection)
