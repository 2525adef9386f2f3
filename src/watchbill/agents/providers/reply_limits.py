"""How large a reply may be, and how long its server may be silent, whichever runner asked."""

from collections.abc import AsyncIterator
from datetime import timedelta

import httpx2

from watchbill.agents.providers.network import CONNECT_SECONDS
from watchbill.agents.turn import Model

LONGEST_SILENCE = timedelta(minutes=5)
MOST_REPLY_BYTES = 64 * 1024 * 1024

_BYTES_OF_ANY_REPLY = 8 * 1024 * 1024
_BYTES_PER_TOKEN = 400
"""A stream may wrap each token in an event of its own."""


class ReplyTooLarge(Exception):
    pass


class Room:
    """What is left of the size that one reply may have."""

    def __init__(self, output_tokens: int) -> None:
        self.size = min(_BYTES_OF_ANY_REPLY + _BYTES_PER_TOKEN * output_tokens, MOST_REPLY_BYTES)
        self._used = 0

    @property
    def is_exceeded(self) -> bool:
        return self._used > self.size

    def take(self, chunk: bytes) -> bytes:
        self._used += len(chunk)
        if self.is_exceeded:
            raise ReplyTooLarge
        return chunk

    def bound(self, response: httpx2.Response) -> httpx2.Response:
        """The same response, whose body counts against this room once it is decompressed."""
        headers = response.headers.copy()
        for name in ("content-encoding", "content-length"):
            headers.pop(name, None)
        body = _Bounded(response, self)
        return httpx2.Response(
            response.status_code, headers=headers, stream=body, request=response.request
        )

    def __str__(self) -> str:
        return f"{self.size / 1024**2:.0f} MiB"


def longest_silence(model: Model) -> float | None:
    """In seconds. A reply that is not streamed is silent to its end, and a CPU reads slowly."""
    if model.idle_timeout:
        return model.idle_timeout.total_seconds()
    return None if model.embedded or model.stream is False else LONGEST_SILENCE.total_seconds()


def timeout_for(model: Model) -> httpx2.Timeout:
    return httpx2.Timeout(longest_silence(model), connect=CONNECT_SECONDS)


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, response: httpx2.Response, room: Room) -> None:
        self._response = response
        self._room = room
        # OpenAI's SDK iterates again for what follows the last event, to keep the connection.
        self._chunks = response.aiter_bytes()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._chunks:
            yield self._room.take(chunk)

    async def aclose(self) -> None:
        await self._response.aclose()
