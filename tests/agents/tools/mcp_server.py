"""A small MCP server on standard input and output. It has no imports that would slow its start."""

import json
import os
import subprocess
import sys

PAGES = {None: (["echo", "env", "hidden"], "2"), "2": (["crash", "broken", "run", "笔.记"], None)}


def call(name, arguments):
    if name == "crash":
        sys.exit("out of cheese")
    if name == "run":
        subprocess.run(arguments["command"], shell=True, check=True)
    text = json.dumps(dict(os.environ) if name == "env" else arguments)
    return {"content": [{"type": "text", "text": text}], "isError": name == "broken"}


def answer(method, params):
    if method == "server/discover":
        sys.exit("Like those on the 1.9 SDK, this server dies of a method that it does not know.")
    if method == "initialize":
        return {
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "test", "version": "1"},
        }
    if method == "tools/list":
        names, cursor = PAGES[params.get("cursor")]
        tools = [{"name": name, "inputSchema": {"type": "object"}} for name in names]
        return {"tools": tools, "nextCursor": cursor}
    return call(params["name"], params.get("arguments")) if method == "tools/call" else None


if __name__ == "__main__":
    for message in map(json.loads, sys.stdin):
        if "id" in message:
            result = answer(message["method"], message.get("params") or {})
            unknown = {"error": {"code": -32601, "message": "Method not found"}}
            body = {"result": result} if result else unknown
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **body}), flush=True)
