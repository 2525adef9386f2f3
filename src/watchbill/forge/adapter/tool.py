"""A package's MCP tool. Its arguments are the workflow's inputs, and choose nothing else."""

import asyncio
import json
from pathlib import Path
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from watchbill.workflows.hosting import BadInput, Package, WatchbillError

from .names import command_name, tool_name


def serve(package: Package, workspace: Path, preset: str, model: str | None) -> None:
    spec = package.spec
    tool = types.Tool(
        name=tool_name(spec["id"]), description=spec["description"], input_schema=_schema(package)
    )

    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[tool])

    async def call_tool(
        context: object, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        run, cancel = package.call_for_agent(
            params.arguments or {}, tool=tool.name, workspace=workspace, preset=preset, model=model
        )
        try:
            if params.name != tool.name:
                raise BadInput("unknown-tool", "There is no such tool.", f"Call {tool.name}.")
            answer = await asyncio.to_thread(run)
        except WatchbillError as error:
            details = {"code": error.code, "message": error.message, "remedy": error.remedy}
            answer = {"error": details}
        except asyncio.CancelledError:
            cancel()
            raise
        text = types.TextContent(type="text", text=json.dumps(answer, ensure_ascii=False))
        failed = answer.get("status") != "succeeded"
        return types.CallToolResult(content=[text], structured_content=answer, is_error=failed)

    async def listen() -> None:
        server: Server[Any] = Server(
            command_name(spec["id"]),
            version=spec["version"],
            on_list_tools=list_tools,
            on_call_tool=call_tool,
        )
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    asyncio.run(listen())


def _schema(package: Package) -> dict[str, Any]:
    """The input contract, less what has a default, and with a file's name for a material."""
    contract = package.spec["inputContract"]
    defaults = package.spec.get("defaults", {})
    properties = dict(contract["properties"])
    if package.takes_files and "items" in properties["materials"]:
        name = {"type": "string", "description": "The path of a file in the workspace."}
        either = {"anyOf": [name, properties["materials"]["items"]]}
        properties["materials"] = {**properties["materials"], "items": either}
    required = [key for key in contract.get("required", ()) if key not in defaults]
    return {**contract, "properties": properties, "required": required}
