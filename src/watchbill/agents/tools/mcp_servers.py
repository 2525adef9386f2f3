"""The preset's MCP servers, started for one turn and spoken to over standard input and output.

The MCP client must be entered and left by one task, and a cancelled task would skip its clean-up.
So each server has a task of its own, which is told to stop and is then waited for. A server's word
that a tool only reads is not taken: every MCP tool counts as changing.
"""

import asyncio
import json
import logging
import os
from collections.abc import Sequence
from functools import partial
from typing import Any

import anyio
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from pydantic import ValidationError

from watchbill.agents.tools.tool import Tool, ToolError, well_formed
from watchbill.agents.turn import Turn
from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.base.processes import child_environment, kept, kill_kept
from watchbill.base.secrets import Secrets

MAX_TOOL_PAGES = 100
QUOTED_CHARACTERS = 1000

_KEPT_ERROR_BYTES = 64 * 1024
_SERVER_TAG = "WATCHBILL_MCP_SERVER"

# The client would log each stray line that a server prints, with a traceback and any secret in it.
logging.getLogger("mcp.client.stdio").addFilter(lambda record: record.exc_info is None)


class RunningServers:
    def __init__(self, names: Sequence[str], turn: Turn, secrets: Secrets) -> None:
        self._servers = [_Server(name, turn, secrets) for name in names]

    async def tools(self) -> list[Tool]:
        return [tool for server in self._servers for tool in await server.tools()]

    async def stop(self) -> None:
        await asyncio.gather(*(server.stop() for server in self._servers))


class _Server:
    def __init__(self, name: str, turn: Turn, secrets: Secrets) -> None:
        self._name = name
        self._secrets = secrets
        self._tools: list[Tool] | None = None
        self._settled = asyncio.Event()
        self._error: Exception | None = None
        self._stderr = _ErrorTail()
        self._tag = os.urandom(12).hex()
        self._interrupted = False
        settings = turn.agent.mcp_servers[name]
        program, *arguments = kept([settings.command, *settings.args])
        passed = secrets.passed([*turn.pass_env, *settings.pass_env])
        parameters = StdioServerParameters(
            command=program,
            args=arguments,
            env=child_environment(turn.run_id, {**passed, _SERVER_TAG: self._tag}),
            cwd=turn.workspace,
        )
        self._scope = anyio.CancelScope()
        self._task = asyncio.create_task(self._serve(parameters))

    async def tools(self) -> list[Tool]:
        await self._settled.wait()
        if self._tools is None:
            message = f"The MCP server {self._name!r} did not start. {await self._last_words()}"
            remedy = "Check the server's command and pass_env in config.toml, and apply again."
            raise Failed(
                FailureClass.CONFIGURATION, Phase.SETUP, "mcp-not-started", message, remedy
            )
        return self._tools

    async def stop(self) -> None:
        """An idle server gets the client's two seconds to end by itself. A busy one gets none."""
        busy = self._interrupted or not self._settled.is_set()
        self._scope.cancel()
        try:
            if busy:
                await asyncio.to_thread(kill_kept, _SERVER_TAG, self._tag)
            await asyncio.shield(self._task)
        finally:
            self._stderr.close()

    async def _serve(self, parameters: StdioServerParameters) -> None:
        try:
            with self._scope, self._stderr.writer as errlog:
                # No rounds of asking for input: one call from the model is one call to the tool.
                transport = stdio_client(parameters, errlog)
                async with Client(transport, input_required_max_rounds=0) as client:
                    self._tools = await self._list(client)
                    self._settled.set()
                    await anyio.sleep_forever()
        except Exception as error:  # Whatever a foreign program can make the client raise.
            self._error = error
        finally:
            self._settled.set()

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
        error: BaseException | None = self._error
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        said = await self._stderr.read() or str(error or "")
        return well_formed(self._secrets.redact(said))[-QUOTED_CHARACTERS:]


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


def _text_of(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text):
            return text
        case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink(uri=uri):
            return f"[A link to {uri}]"
    return f"[Content of type {block.type} is left out.]"
