"""The ways to an MCP server: a child process, or an address. Each can say why it broke off."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

import anyio
import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from watchbill.agents.providers.network import CONNECT_SECONDS, may_use_proxy
from watchbill.agents.turn import Turn
from watchbill.base.processes import child_environment, kill_supervised, supervised
from watchbill.base.secrets import Secrets
from watchbill.base.userfiles import user_path
from watchbill.config.agents import McpServer, Transport

_KEPT_ERROR_BYTES = 64 * 1024
_SERVER_TAG = "WATCHBILL_MCP_SERVER"

# The client would log what a server sends, with any secret in it. A failure is reported anyway.
for _module in ("stdio", "sse", "streamable_http"):
    logging.getLogger(f"mcp.client.{_module}").addFilter(lambda _: False)


class Child:
    is_away = False

    def __init__(self, settings: McpServer, turn: Turn, secrets: Secrets) -> None:
        assert settings.command is not None
        self._tag = os.urandom(12).hex()
        self._stderr: _ErrorTail | None = None
        command = str(user_path(settings.command)) if settings.command[0] == "~" else None
        program, *arguments = supervised([command or settings.command, *settings.args])
        given = secrets.passed([*turn.pass_env, *settings.pass_env]) | (settings.env or {})
        self._parameters = StdioServerParameters(
            command=program,
            args=arguments,
            env=child_environment(turn.run_id, {**given, _SERVER_TAG: self._tag}),
            cwd=turn.workspace / user_path(settings.cwd or "."),
        )

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Any]:
        self.close()
        self._stderr = _ErrorTail()
        with self._stderr.writer as errlog:
            async with stdio_client(self._parameters, errlog) as streams:
                yield streams

    async def last_words(self) -> str:
        return await self._stderr.read() if self._stderr else ""

    async def kill(self) -> None:
        await asyncio.to_thread(kill_supervised, _SERVER_TAG, self._tag)

    def close(self) -> None:
        if self._stderr:
            self._stderr.close()


class Remote:
    """The client follows no redirect to another host, so the headers reach only this one."""

    def __init__(self, settings: McpServer) -> None:
        assert settings.url is not None
        self._url = settings.url
        self._settings = settings
        self._status: int | None = None

    @property
    def is_away(self) -> bool:
        """Whether waiting may help: it did not answer, or said that it is busy or broken."""
        return self._status is None or self._status == 429 or self._status >= 500

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Any]:
        kind = self._settings.type
        ends_in_sse = urlsplit(self._url).path.rstrip("/").endswith("/sse")
        if kind is Transport.SSE or (kind is None and ends_in_sse):
            async with sse_client(self._url, httpx_client_factory=self._client) as streams:
                yield streams
        else:
            # Ending the session would stop a server on the 1.9 SDK, for all of its clients.
            async with (
                self._client() as client,
                streamable_http_client(
                    self._url, http_client=client, terminate_on_close=False
                ) as streams,
            ):
                yield streams

    async def last_words(self) -> str:
        if self._status in (401, 403):
            return f"It answered {self._status}, so it needs a valid token in headers."
        return f"It answered {self._status}." if self._status and self._status >= 300 else ""

    async def kill(self) -> None:
        return

    def close(self) -> None:
        return

    def _client(self, *_: object, **__: object) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers=self._settings.headers,
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),  # The run has its own limit.
            trust_env=may_use_proxy(self._url),
            event_hooks={"response": [self._note]},
        )

    async def _note(self, response: httpx2.Response) -> None:
        """A server may refuse the optional stream of events, which is a GET."""
        if self._status is None or response.request.method == "POST":
            self._status = response.status_code


class _ErrorTail:
    """A pipe for a server's standard error, of which only the end is kept."""

    def __init__(self) -> None:
        self._reader, writer = os.pipe()
        self.writer = os.fdopen(writer, "w")
        self._tail = b""
        self._closed = asyncio.Event()
        asyncio.get_running_loop().add_reader(self._reader, self._drain)

    async def read(self) -> str:
        with anyio.move_on_after(0.2):  # What a dying server wrote last may still be on its way.
            await self._closed.wait()
        return self._tail.decode(errors="replace").strip()

    def close(self) -> None:
        if not self._closed.is_set():
            asyncio.get_running_loop().remove_reader(self._reader)
            os.close(self._reader)
            self._closed.set()

    def _drain(self) -> None:
        chunk = os.read(self._reader, _KEPT_ERROR_BYTES)
        self._tail = (self._tail + chunk)[-_KEPT_ERROR_BYTES:]
        if not chunk:
            self.close()
