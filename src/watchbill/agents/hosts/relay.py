"""The relay's side that faces the host: a server on loopback, for one turn.

It decides nothing. Each request for the model and each call of one of Watchbill's tools goes into
one queue, and waits there until the conversation answers it or the relay closes.
"""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import Any

import uvicorn
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Message, Receive, Scope, Send

from watchbill.agents.hosts.launch import PASS_HEADER, SERVER_NAME, TOOL_PREFIX, Access
from watchbill.agents.hosts.wires import Json
from watchbill.agents.tools.tool import Tool

KEEP_ALIVE_SECONDS = 10

_MAX_CALL_BYTES = 128 * 1024 * 1024
_NOT_FORWARDED = frozenset(
    {"accept-encoding", "connection", "content-length", "host", "transfer-encoding", PASS_HEADER}
)


@dataclass
class _Question:
    _answer: asyncio.Future[str] = field(default_factory=asyncio.Future, init=False, repr=False)

    def answer(self, text: str) -> None:
        if not self._answer.done():
            self._answer.set_result(text)

    async def wait(self, seconds: float | None = None) -> str | None:
        await asyncio.wait([self._answer], timeout=seconds)
        return self._answer.result() if self._answer.done() else None


@dataclass
class ModelQuestion(_Question):
    body: bytes
    headers: dict[str, str] = field(repr=False)
    query: str


@dataclass
class ToolQuestion(_Question):
    wire_name: str
    arguments: Json


Question = ModelQuestion | ToolQuestion


class Relay:
    def __init__(self, model_path: str, tools: Mapping[str, Tool]) -> None:
        self._questions: asyncio.Queue[Question] = asyncio.Queue()
        self._model_path = f"/v1{model_path}"
        self._tools = tools
        self._pass = secrets.token_hex(24)
        self._waiting: dict[int, Question] = {}
        self._closed = False
        server = Server(SERVER_NAME, on_list_tools=self._list_tools, on_call_tool=self._call_tool)
        self._mcp = StreamableHTTPSessionManager(
            server, stateless=True, json_response=True, max_request_body_size=_MAX_CALL_BYTES
        )

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Access]:
        config = uvicorn.Config(
            self._handle,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            headers=[("connection", "close")],  # So that no request meets a closing connection.
            timeout_graceful_shutdown=2,
        )
        self._server = server = _EmbeddedServer(config)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self._serving = asyncio.create_task(self._serve(server, listener))
            try:
                yield Access(listener.getsockname()[1], self._pass)
            finally:
                await self.stop()

    async def stop(self) -> None:
        self._closed = self._server.should_exit = True
        for question in self._waiting.values():
            question.answer("")
        await asyncio.shield(self._serving)

    async def next_question(self, host: asyncio.Task[Any]) -> Question | None:
        """None once the host has ended."""
        asked = asyncio.create_task(self._questions.get())
        try:
            await asyncio.wait([asked, host], return_when=asyncio.FIRST_COMPLETED)
        finally:
            asked.cancel()
        return None if host.done() else asked.result()

    async def _serve(self, server: uvicorn.Server, listener: socket.socket) -> None:
        async with self._mcp.run():
            await server.serve([listener])

    async def _handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        given = request.headers.get(PASS_HEADER, "")
        if not secrets.compare_digest(given.encode(), self._pass.encode()):
            await Response(status_code=403)(scope, receive, send)
        elif request.method != "POST":
            await Response(status_code=405)(scope, receive, send)
        elif scope["path"] == "/mcp":
            await self._serve_mcp(scope, receive, send)
        elif scope["path"] == self._model_path:
            await (await self._ask_model(request))(scope, receive, send)
        else:
            await Response(status_code=404)(scope, receive, send)

    async def _ask_model(self, request: Request) -> Response:
        try:
            body = await request.body()
        except ClientDisconnect:
            return Response(status_code=400)
        headers = {n: value for n, value in request.headers.items() if n not in _NOT_FORWARDED}
        question = ModelQuestion(body, headers, request.url.query)
        return StreamingResponse(self._stream(question), media_type="text/event-stream")

    async def _stream(self, question: ModelQuestion) -> AsyncIterator[str]:
        with self._asking(question):
            while (stream := await question.wait(KEEP_ALIVE_SECONDS)) is None:
                yield ": waiting\n\n"
        yield stream

    async def _serve_mcp(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Hosts give up on a silent server, so a slow reply begins with white space."""
        reply: list[Message] = []

        async def collect(message: Message) -> None:
            reply.append(message)

        handling = asyncio.create_task(self._mcp.handle_request(scope, receive, collect))

        async def padded() -> AsyncIterator[bytes]:
            while not handling.done():
                yield b" "
                await asyncio.wait([handling], timeout=KEEP_ALIVE_SECONDS)
            yield b"".join(message.get("body", b"") for message in reply)

        await asyncio.wait([handling], timeout=KEEP_ALIVE_SECONDS)
        if handling.done():
            for message in reply:
                await send(message)
        else:
            await StreamingResponse(padded(), media_type="application/json").stream_response(send)

    async def _list_tools(self, context: Any, params: Any) -> types.ListToolsResult:
        tools = [
            types.Tool(
                name=name.removeprefix(TOOL_PREFIX),
                description=tool.description,
                input_schema=tool.parameters,
            )
            for name, tool in self._tools.items()
            if tool.call is not None
        ]
        return types.ListToolsResult(tools=tools)

    async def _call_tool(
        self, context: Any, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        question = ToolQuestion(TOOL_PREFIX + params.name, params.arguments or {})
        with self._asking(question):
            text = await question.wait() or ""
        return types.CallToolResult(content=[types.TextContent(text=text)])

    @contextmanager
    def _asking(self, question: Question) -> Iterator[None]:
        if self._closed:
            question.answer("")
        self._waiting[id(question)] = question
        self._questions.put_nowait(question)
        try:
            yield
        finally:
            del self._waiting[id(question)]


class _EmbeddedServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals belong to the program around the runner."""
        yield
