"""The released command, on a nameless machine and at a time that the story sets.

Run as a program, this takes that time and then the command's arguments.
"""

import io
import json
import runpy
import shlex
import socket
import subprocess
import sys
from contextlib import contextmanager, redirect_stdout
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import patch

# The only private names that the maker uses, because no command takes a clock.
from watchbill.base.clock import Clock
from watchbill.ledger import Ledger

REPOSITORY = Path(__file__).parents[3]


def disguise():
    socket.gethostname = lambda: "example"


def set_time(moment):
    """The clock runs on from there."""
    offset = datetime.fromisoformat(moment) - datetime.now(UTC)
    Clock.now = Ledger._now = lambda *_: datetime.now(UTC) + offset


def watchbill(line, *more, code=0):
    """Run a command in this process, and return what it printed under --json."""
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")) as out:
        ended = _main([*shlex.split(line), *map(str, more), "--json"])
    out.seek(0)
    printed = out.read()
    assert ended == code, f"`watchbill {line}` ended with {ended}: {printed}"
    return json.loads(printed)


@contextmanager
def killed_afterwards(line):
    """Run a command as a process of its own."""
    command = [sys.executable, "-m", __name__, Clock().now().isoformat(), *shlex.split(line)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=REPOSITORY, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def call_tool(workspace, name, **arguments):
    """Call one of the MCP tools, as an agent does."""
    client = {"name": "agent", "version": "1"}
    greeting = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    with killed_afterwards(f"mcp --workspace {workspace}") as server:

        def send(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)

        send(id=1, method="initialize", params=greeting)
        server.stdout.readline()
        send(method="notifications/initialized")
        send(id=2, method="tools/call", params={"name": name, "arguments": arguments})
        result = json.loads(server.stdout.readline())["result"]
    assert not result.get("isError"), result


def _main(arguments):
    with patch.object(sys, "argv", ["watchbill", *arguments]):
        try:
            runpy.run_module("watchbill", run_name="__main__")
        except SystemExit as ending:
            return ending.code or 0
    return 0


if __name__ == "__main__":
    disguise()
    set_time(sys.argv[1])
    sys.exit(_main(sys.argv[2:]))
