"""GitHub's MCP server, as far as comments go. It prints its port, and then each comment."""

import json
import socket
import sys

import uvicorn
from mcp.server.mcpserver import MCPServer
from starlette.responses import Response

server = MCPServer("github")


@server.tool()
def add_issue_comment(owner: str, repo: str, issue_number: int, body: str) -> str:
    print(json.dumps([owner, repo, issue_number, body]), flush=True)
    return "Posted."


served = server.streamable_http_app()


async def guarded(scope, receive, send):
    token = dict(scope.get("headers", ())).get(b"authorization", b"").decode()
    is_allowed = scope["type"] != "http" or token == f"Bearer {sys.argv[1]}"
    await (served if is_allowed else Response(status_code=401))(scope, receive, send)


listening = socket.create_server(("127.0.0.1", 0))
print(listening.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(guarded, log_level="critical")).run([listening])
