"""Serving tools over MCP on standard input and output."""

import asyncio
import json
import logging
import traceback
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from pydantic_core import to_jsonable_python

from watchbill.app.assembly import Assembly
from watchbill.automations.definitions.applied import Scope
from watchbill.base.cancel import CancelReason, CancelSignal
from watchbill.base.errors import BadInput, WatchbillError, suggest
from watchbill.base.userfiles import Source
from watchbill.mcp.tool import Call, Tool

logger = logging.getLogger(__name__)

Context = ServerRequestContext[Any, Any]


def serve(assembly: Assembly, scope: Scope, tools: Sequence[Tool[Any]]) -> None:
    """Serve until the client closes the stream."""

    async def listen() -> None:
        server = build(assembly, scope, tools)
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    asyncio.run(listen())


def build(assembly: Assembly, scope: Scope, tools: Sequence[Tool[Any]]) -> Server[Any]:
    by_name = {tool.name: tool for tool in tools}

    async def list_tools(context: Context, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_described(tool) for tool in tools])

    async def call_tool(
        context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        call = Call(assembly, scope, dict(context.meta or {}), CancelSignal())
        try:
            return await asyncio.to_thread(_answer, by_name, params, call)
        except asyncio.CancelledError:
            call.cancel.set(CancelReason.OWNER)
            raise

    return Server(
        "watchbill", version=version("watchbill"), on_list_tools=list_tools, on_call_tool=call_tool
    )


def _described(tool: Tool[Any]) -> types.Tool:
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=tool.arguments.model_json_schema(),
        annotations=types.ToolAnnotations(read_only_hint=tool.read_only),
    )


def _answer(
    tools: dict[str, Tool[Any]], params: types.CallToolRequestParams, call: Call
) -> types.CallToolResult:
    try:
        if params.name not in tools:
            message = f"There is no tool {params.name[:64]!r}."
            raise BadInput("unknown-tool", message, suggest(params.name, tools))
        tool = tools[params.name]
        arguments = Source(tool.name).validate(tool.arguments, params.arguments or {})
        return _result(tool.perform(call, arguments), is_error=False)
    except WatchbillError as error:
        return _failure(error)
    except Exception as error:  # Its text is left out, since it may hold a path or a secret.
        where = "".join(traceback.format_tb(error.__traceback__))
        logger.error("%s raised %s at:\n%s", params.name, type(error).__name__, where)
        message = f"Watchbill failed with {type(error).__name__}."
        return _failure(WatchbillError("internal-error", message, "Tell the owner."))


def _failure(error: WatchbillError) -> types.CallToolResult:
    details = {"code": error.code, "message": error.message, "remedy": error.remedy}
    return _result({"error": details}, is_error=True)


def _result(value: object, *, is_error: bool) -> types.CallToolResult:
    plain = to_jsonable_python(value)
    text = types.TextContent(type="text", text=json.dumps(plain, ensure_ascii=False))
    return types.CallToolResult(content=[text], structured_content=plain, is_error=is_error)
