"""The relay's side that faces the provider: one try at a request, read to its end."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

import httpx2

from watchbill.agents.hosts.wires import Answer, Json, Wire
from watchbill.agents.providers.network import MODEL_TIMEOUT, may_use_proxy, unusable_proxy
from watchbill.agents.providers.provider_failures import provider_failure, unusable_address
from watchbill.agents.providers.rejections import Rejection, error_in
from watchbill.agents.turn_state import TurnState
from watchbill.base.failures import Failed, Phase
from watchbill.base.network import tls_context

MAX_REPLY_CHARACTERS = 128 * 1024 * 1024

_MAX_ERROR_BYTES = 64 * 1024
_NOT_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)
_UNREADABLE = (httpx2.SSEError, ValueError, LookupError, TypeError, AttributeError, RecursionError)


@dataclass(frozen=True)
class Upstream:
    wire: Wire
    base_url: str
    key_headers: Mapping[str, str] = field(repr=False)

    async def ask(
        self, turn_state: TurnState, request: Json, headers: Mapping[str, str], query: str
    ) -> tuple[Answer, str]:
        """The answer, and its stream for the host. Settles the request that the meter began."""
        model, meter = turn_state.turn.agent.model, turn_state.meter
        try:
            events = await self._exchange(request, headers, query)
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
        except _UNREADABLE as error:
            said = turn_state.quote(repr(error))
            raise provider_failure("malformed-reply", model, said) from error
        except httpx2.HTTPError as error:
            if isinstance(error, _NOT_SENT):
                meter.not_sent()
            said = turn_state.quote(repr(error))
            raise provider_failure("provider-unreachable", model, said) from error
        meter.answered(answer.used)
        if answer.error is not None:
            raise _explain(_Rejection(200, {}, json.dumps({"error": answer.error})), turn_state)
        return answer, stream

    async def _exchange(self, request: Json, headers: Mapping[str, str], query: str) -> list[Json]:
        url = f"{self.base_url}{self.wire.PATH}?{query}".removesuffix("?")
        body = json.dumps(request, separators=(",", ":"))
        sent = {**headers, **self.key_headers}
        async with (
            self._client() as client,
            client.stream("POST", url, content=body, headers=sent) as response,
        ):
            if not response.is_success:
                raise _Rejection(response.status_code, response.headers, await _start_of(response))
            return await _events_of(response)

    def _client(self) -> httpx2.AsyncClient:
        """A new one for each request, because a kept connection may have been closed meanwhile."""
        proxied = may_use_proxy(self.base_url)
        try:
            return httpx2.AsyncClient(
                verify=tls_context(), trust_env=proxied, timeout=MODEL_TIMEOUT
            )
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


async def _events_of(response: httpx2.Response) -> list[Json]:
    # ChatGPT's backend leaves the type out.
    response.headers.setdefault("content-type", "text/event-stream")
    events = []
    room = MAX_REPLY_CHARACTERS
    async for event in httpx2.EventSource(response, max_event_size=MAX_REPLY_CHARACTERS):
        room -= len(event.data)
        if room < 0:
            raise ValueError(f"The reply has more than {MAX_REPLY_CHARACTERS:,} characters.")
        if event.data not in ("", "[DONE]"):
            events.append(json.loads(event.data))
    return events


def _explain(sent: _Rejection, turn_state: TurnState) -> Failed:
    agent = turn_state.turn.agent
    try:
        error = error_in(json.loads(sent.body))
    except _UNREADABLE:
        error = {}
    rejection = Rejection(sent.status, sent.headers, error, turn_state.cancel.clock.now())
    code = rejection.code
    if code == "rejected-key" and agent.login:
        code = "rejected-login"
    return provider_failure(code, agent.model, turn_state.quote(sent.body), rejection)
