"""Takes Claude Code's place, and misbehaves in the way that the prompt names."""

import json
import os
import sys
from contextlib import suppress
from http.client import HTTPConnection, HTTPException

ADDRESS = os.environ["ANTHROPIC_BASE_URL"].removeprefix("http://")
PASS = dict([os.environ["ANTHROPIC_CUSTOM_HEADERS"].split(": ")])
TOOLS = [{"name": "Bash"}, {"name": "CronCreate"}]


def post(path, body, headers=PASS):
    connection = HTTPConnection(ADDRESS)
    json_only = {"Content-Type": "application/json", "Accept": "application/json"}
    connection.request("POST", path, json.dumps(body), {**json_only, **headers})
    response = connection.getresponse()
    with suppress(HTTPException):
        return response.status, response.read().decode()


def ask(headers=PASS, said="Go."):
    tools = [*TOOLS, {"name": "mcp__watchbill__write_file"}]
    messages = [{"role": "user", "content": said}]
    body = {"model": "m", "stream": True, "messages": messages, "tools": tools}
    return post("/v1/messages", body, headers)


match sys.stdin.read():
    case "ask":
        ask()
    case "repeat":
        ask()
        ask()
    case "crash":
        ask()
        sys.exit("Out of cheese.")
    case "refuse":
        sys.exit("Unknown option.")
    case "claim":
        print("All done.")
    case "trespass":
        status, _ = ask(headers={})
        arguments = {"path": "a", "content": "x"}
        call = {"method": "tools/call", "params": {"name": "write_file", "arguments": arguments}}
        _, answer = post("/mcp", {"jsonrpc": "2.0", "id": 1, **call})
        ask(said=f"{status} {answer}")
