"""A server on either generation of the official SDK, which wants a token. It prints its port."""

import socket
import sys

import uvicorn
from starlette.responses import Response

try:
    from mcp.server.mcpserver import MCPServer
except ImportError:
    from mcp.server.fastmcp import FastMCP as MCPServer

kind, token = sys.argv[1:]
server = MCPServer("sums")


@server.tool()
def add(a: int, b: int) -> int:
    return a + b


served = server.sse_app() if kind == "sse" else server.streamable_http_app()


async def guarded(scope, receive, send):
    headers = dict(scope.get("headers", ()))
    app = served
    if scope["type"] == "http" and headers.get(b"authorization") != f"Bearer {token}".encode():
        app = Response(status_code=401)
    elif scope["type"] == "http" and kind == "modern" and b"mcp-method" not in headers:
        app = Response(status_code=400)
    await app(scope, receive, send)


listening = socket.create_server(("127.0.0.1", 0))
print(listening.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(guarded, log_level="critical")).run([listening])
