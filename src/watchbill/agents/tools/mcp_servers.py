"""An agent's MCP servers, connected for one turn.

The MCP client must be entered and left by one task, and a cancelled task would skip its clean-up.
So each server has a task of its own, which is told to stop and is then waited for. A server's word
that a tool only reads is not taken: every MCP tool counts as changing, unless the owner says not.
"""

import asyncio
import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Literal

import anyio
import httpx2
from mcp import Client, MCPError, types
from pydantic import ValidationError

from watchbill.agents.tools.mcp_file import with_secrets
from watchbill.agents.tools.mcp_transports import Child, Remote
from watchbill.agents.tools.mcp_variables import filled_in
from watchbill.agents.tools.tool import Tool, ToolError, well_formed
from watchbill.agents.turn import Turn
from watchbill.base.errors import BadInput
from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.base.secrets import Secrets

MAX_TOOL_PAGES = 100
QUOTED_CHARACTERS = 1000
LISTING_SECONDS = 120
"""Time enough for `npx` or `uvx` to download a server."""

_BAD_SETTINGS = (
    httpx2.InvalidURL,
    httpx2.UnsupportedProtocol,
    httpx2.LocalProtocolError,
    ValueError,
)


class RunningServers:
    def __init__(self, names: Sequence[str], turn: Turn, secrets: Secrets) -> None:
        transports = {name: _transport(name, turn, secrets) for name in names}
        self._servers = [_Server(name, each, secrets) for name, each in transports.items()]

    async def tools(self) -> list[Tool]:
        return [tool for server in self._servers for tool in await server.tools()]

    async def stop(self) -> None:
        await asyncio.gather(*(server.stop() for server in self._servers))


def list_tools(names: Sequence[str], turn: Turn, secrets: Secrets) -> list[str]:
    """The tools that those servers have now. It blocks, and raises `Failed`."""

    async def ask() -> list[str]:
        servers = RunningServers(names, turn, secrets)
        try:
            return [tool.name for tool in await asyncio.wait_for(servers.tools(), LISTING_SECONDS)]
        except TimeoutError:
            said = f"It did not list its tools within {LISTING_SECONDS} seconds."
            raise _not_started(" or ".join(names), said) from None
        finally:
            await servers.stop()

    with ThreadPoolExecutor(1) as thread:  # The caller's may be running a loop.
        return thread.submit(asyncio.run, ask()).result()


def _transport(name: str, turn: Turn, secrets: Secrets) -> Child | Remote:
    try:
        written = with_secrets(name, turn.agent.mcp_servers[name], secrets)
        settings = filled_in(written, turn.workspace, secrets)
    except BadInput as error:
        raise _not_started(name, error.message, error.remedy) from error
    for header, value in (settings.headers or {}).items():
        if not (value.isascii() and value.isprintable()):  # The library's error would quote it.
            raise _not_started(name, f"Its header {header} has a character that none can have.")
    return Remote(settings) if settings.url else Child(settings, turn, secrets)


def _not_started(
    name: str, said: str, remedy: str = "Check the server's settings, and apply again."
) -> Failed:
    message = f"The MCP server {name!r} did not start. {said}"
    return Failed(FailureClass.CONFIGURATION, Phase.SETUP, "mcp-not-started", message, remedy)


class _Server:
    def __init__(self, name: str, transport: Child | Remote, secrets: Secrets) -> None:
        self._name = name
        self._transport = transport
        self._secrets = secrets
        self._tools: list[Tool] | None = None
        self._settled = asyncio.Event()
        self._error: BaseException | None = None
        self._interrupted = False
        self._scope = anyio.CancelScope()
        self._task = asyncio.create_task(self._serve())

    async def tools(self) -> list[Tool]:
        await self._settled.wait()
        if self._tools is not None:
            return self._tools
        said = await self._last_words()
        if not self._transport.is_away or isinstance(self._error, _BAD_SETTINGS):
            raise _not_started(self._name, said)
        message = f"The MCP server {self._name!r} cannot be reached. {said}"
        details = ("mcp-unreachable", message, "Check its url, and that it is up.")
        raise Failed(
            FailureClass.INFRASTRUCTURE, Phase.SETUP, *details, retryable=True, retry_after=0
        )

    async def stop(self) -> None:
        """An idle server gets the client's two seconds to end by itself. A busy one gets none."""
        busy = self._interrupted or not self._settled.is_set()
        self._scope.cancel()
        try:
            if busy:
                await self._transport.kill()
            await asyncio.shield(self._task)
        finally:
            self._transport.close()

    async def _serve(self) -> None:
        """The older handshake comes first, since `server/discover` crashes many servers."""
        try:
            with self._scope:
                await self._converse("legacy")
                error = self._error
                is_refusal = isinstance(error, MCPError) and error.code != types.CONNECTION_CLOSED
                if is_refusal and not (self._settled.is_set() or self._transport.is_away):
                    await self._converse("auto")
        finally:
            self._settled.set()

    async def _converse(self, mode: Literal["legacy", "auto"]) -> None:
        try:
            # No rounds of asking for input: one call from the model is one call to the tool.
            connection = self._transport.connect()
            async with Client(connection, mode=mode, input_required_max_rounds=0) as client:
                self._tools = await self._list(client)
                self._settled.set()
                await anyio.sleep_forever()
        except Exception as error:  # Whatever a foreign program can make the client raise.
            self._error = error
            while isinstance(self._error, BaseExceptionGroup):
                self._error = self._error.exceptions[0]

    async def _list(self, client: Client) -> list[Tool]:
        listed: list[types.Tool] = []
        cursor = None
        for _ in range(MAX_TOOL_PAGES):
            page = await client.list_tools(cursor=cursor)
            listed += page.tools
            if not (cursor := page.next_cursor):
                break
        return [
            Tool(
                name=f"mcp__{self._name}__{tool.name}",
                description=tool.description or "",
                parameters=tool.input_schema,
                changing=True,
                call=partial(self._call, client, tool.name),
            )
            for tool in listed
        ]

    async def _call(self, client: Client, tool: str, arguments: dict[str, Any]) -> str:
        try:
            result = await client.call_tool(tool, arguments)
        except asyncio.CancelledError:
            self._interrupted = True
            raise
        except (MCPError, RuntimeError, ValidationError) as error:
            closed = isinstance(error, MCPError) and error.code == types.CONNECTION_CLOSED
            if not closed and not self._task.done():
                raise ToolError(str(error)) from error
            message = f"The MCP server {self._name!r} stopped. {await self._last_words()}"
            remedy = "Check what the call may have changed, and why the server stopped."
            raise Failed(
                FailureClass.EXECUTION, Phase.TOOL, "mcp-stopped", message, remedy
            ) from error
        text = "\n".join(map(_text_of, result.content))
        if not text and result.structured_content is not None:
            text = json.dumps(result.structured_content, ensure_ascii=False)
        if result.is_error:
            raise ToolError(text)
        return text

    async def _last_words(self) -> str:
        said = await self._transport.last_words() or str(self._error or "")
        return well_formed(self._secrets.redact(said))[-QUOTED_CHARACTERS:]


def _text_of(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text):
            return text
        case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink(uri=uri):
            return f"[A link to {uri}]"
    return f"[Content of type {block.type} is left out.]"
