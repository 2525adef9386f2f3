import json
import re
import socket
import sys
from pathlib import Path

import pytest

from tests.support.model_server import call, say
from tests.support.trees import TREE, started, survivors
from watchbill.base.cancel import CancelReason

SCRIPT = str(Path(__file__).with_name("mcp_server.py"))


def preset(*argv, **settings):
    command, *args = argv or (sys.executable, "-S", SCRIPT)
    server = {"command": command, "args": args, **settings}
    return {"mcp_servers": {"lab": server, "unused": {"command": "touch", "args": ["unused"]}}}


def test_only_listed_tools_are_offered_and_only_their_servers_start(bench):
    tools = ["mcp__lab__echo", "mcp__lab__broken"]
    steps = call((tools[0], {"a": 1}), (tools[1], {})), call(("mcp__lab__hidden", {})), say("ok")
    reply = bench.run(*steps, tools=tools, preset=preset())
    assert bench.server.requests[0].tool_names == bench.gated == tools
    assert bench.server.requests[1].tool_results == ['{"a": 1}', "Error: {}"]
    assert [(each.allowed, each.changing) for each in reply.tool_calls[1:]] == [
        (True, True),
        (False, True),
    ]
    assert list(bench.workspace.iterdir()) == []


def test_a_name_that_providers_refuse_still_works(bench):
    def call_it(request):
        return call((request.tool_names[0], {}))

    reply = bench.run(call_it, say("ok"), tools=["mcp__lab__笔.记"], preset=preset())
    assert re.fullmatch(r"[A-Za-z0-9_-]{1,64}", bench.server.requests[0].tool_names[0])
    assert (bench.gated, reply.tool_calls[0].result) == (["mcp__lab__笔.记"], "{}")


def test_a_server_gets_only_the_variables_that_are_passed(bench, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-ambient")
    bench.secrets["GIT_TOKEN"] = "git-secret"
    seen = json.loads(bench.use("mcp__lab__env", {"preset": preset(pass_env=["GIT_TOKEN"])}))
    assert (seen["GIT_TOKEN"], seen["WATCHBILL_RUN"]) == ("[redacted GIT_TOKEN]", "run-1")
    assert not {"OPENAI_API_KEY", "LAB_KEY"} & seen.keys()


def test_settings_are_filled_in_when_a_server_starts(bench):
    bench.secrets |= {"FORGE": "a1b2c3d4e5", "REGION": "eu-west-1"}
    env = {"TOKEN": "${FORGE}", "AT": "${env:REGION}", "MODE": "${UNSET:-slow}", "PORT": 80}
    server = preset(sys.executable, "${UNSET:--S}", SCRIPT, env=env | {"HERE": "${PWD}/x"})
    seen = json.loads(bench.use("mcp__lab__env", {"preset": server}))
    expected = ["[redacted FORGE]", "eu-west-1", "slow", "80", f"{bench.workspace}/x"]
    assert [seen[name] for name in (*env, "HERE")] == expected

    reply = bench.run(tools=["mcp__lab__env"], preset=preset(env={"TOKEN": "${UNSET}"}))
    assert (reply.failure.code, reply.prompt_sent) == ("mcp-not-started", False)
    assert "UNSET is not set" in reply.failure.message


def test_a_remote_server_that_is_down_puts_the_run_off(bench):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        server = {"url": f"http://127.0.0.1:{ours.getsockname()[1]}/mcp"}
        failure = bench.run(tools=["mcp__far__x"], preset={"mcp_servers": {"far": server}}).failure
    assert (failure.code, failure.retryable, failure.retry_after) == ("mcp-unreachable", True, 0)


@pytest.mark.parametrize(
    ("argv", "code", "said"),
    [
        ((), "missing-tool", "mcp__lab__echo"),
        (("no-such-program",), "mcp-not-started", "Cannot start no-such-program"),
        (("sh", "-c", "echo needs a token >&2"), "mcp-not-started", "needs a token"),
    ],
)
def test_a_missing_tool_or_server_fails_the_setup(bench, argv, code, said):
    reply = bench.run(say("never"), tools=["mcp__lab__absent"], preset=preset(*argv))
    assert (reply.failure.failure_class, reply.failure.code) == ("configuration", code)
    assert said in reply.failure.message
    assert (reply.prompt_sent, bench.server.requests) == (False, [])


def test_stray_output_of_a_server_is_harmless_and_is_not_logged(bench, caplog):
    chatty = preset("sh", "-c", 'echo lab-key-123456; exec "$0" -S "$1"', sys.executable, SCRIPT)
    assert bench.use("mcp__lab__echo", {"preset": chatty}) == "{}"
    assert "lab-key" not in caplog.text


def test_a_server_that_dies_in_a_call_ends_the_turn(bench):
    reply = bench.run(call(("mcp__lab__crash", {})), tools=["mcp__lab__crash"], preset=preset())
    assert (reply.failure.code, len(bench.server.requests)) == ("mcp-stopped", 1)
    assert "out of cheese" in reply.failure.message


def test_a_servers_tree_dies_with_the_turn(bench):
    bench.use("mcp__lab__run", {"preset": preset()}, command=TREE)
    assert survivors(started(bench.workspace)) == []


@pytest.mark.parametrize("phase", ["setup", "tool"])
def test_a_cancel_kills_a_server_that_hangs(bench, phase):
    hang = f"{TREE}; sleep 60"
    argv = ("sh", "-c", hang) if phase == "setup" else ()
    bench.server.script(call(("mcp__lab__run", {"command": hang})))
    running = bench.start(tools=["mcp__lab__run"], preset=preset(*argv))
    tree = started(bench.workspace)
    bench.cancel.set(CancelReason.HALT)
    failure = running.result(10).failure
    assert (failure.code, failure.phase, survivors(tree)) == ("halted", phase, [])


@pytest.mark.slow
def test_a_server_built_on_the_official_sdk_works(bench):
    program = (
        "from mcp.server.mcpserver import MCPServer\n"
        "server = MCPServer('sums')\n"
        "@server.tool()\n"
        "def add(a: int, b: int) -> int: return a + b\n"
        "server.run()"
    )
    options = {"preset": preset(sys.executable, "-c", program)}
    assert bench.use("mcp__lab__add", options, a=1, b=2) == "3"
    assert bench.use("mcp__lab__add", options, a="x").startswith("Error: ")
